"""Every field and enum value that TensorFlow 2.22 can parse in a text graph, as its descriptors have them.

`schema` says what devspec reads, and this says what may be written at all. A live test holds the tables
against TensorFlow, and prints them anew if they differ. A reserved name is not here: C++'s parser steps over
one, but Python's refuses it, and both of our loaders go through Python's.
"""

import functools
import re
from typing import NamedTuple


class FieldType(NamedTuple):
    """What a field holds: a message, an enum, or one of `string`, `int`, `float` and `bool`."""

    name: str
    is_repeated: bool
    oneof: str
    """The oneof that it is a member of, or "". An optional field is alone in one, as it is in proto3."""


@functools.cache
def messages() -> dict[str, dict[str, FieldType]]:
    """Returns the fields of each message."""
    field = re.compile(r"(\w+)=([\w.]+)(\*?)\|?(\w*)")
    return {
        message: {name: FieldType(held, bool(star), oneof) for name, held, star, oneof in field.findall(text)}
        for message, text in _entries(MESSAGES).items()
    }


@functools.cache
def enums() -> dict[str, list[str]]:
    """Returns the names of each enum's values. The first is the default."""
    return {enum: text.split() for enum, text in _entries(ENUMS).items()}


def _entries(table: str) -> dict[str, str]:
    return dict(re.findall(r"^([\w.]+):(.*(?:\n .*)*)", table, re.MULTILINE))


# A field is `name=type`, with `*` after it if it is repeated, or `|oneof` if it is a member of one.
MESSAGES = """
Any: type_url=string value=string
AssetFileDef: tensor_info=TensorInfo filename=string
AttrValue.ListValue: s=string* i=int* f=float* b=bool* type=DataType* shape=TensorShapeProto*
    tensor=TensorProto* func=NameAttrList*
AttrValue: s=string|value i=int|value f=float|value b=bool|value type=DataType|value
    shape=TensorShapeProto|value tensor=TensorProto|value list=AttrValue.ListValue|value
    func=NameAttrList|value placeholder=string|value
BoundedTensorSpecProto: name=string shape=TensorShapeProto dtype=DataType minimum=TensorProto
    maximum=TensorProto
CapturedTensor: name=string concrete_function=string
CollectionDef.AnyList: value=Any*
CollectionDef.BytesList: value=string*
CollectionDef.FloatList: value=float*
CollectionDef.Int64List: value=int*
CollectionDef.NodeList: value=string*
CollectionDef: node_list=CollectionDef.NodeList|kind bytes_list=CollectionDef.BytesList|kind
    int64_list=CollectionDef.Int64List|kind float_list=CollectionDef.FloatList|kind
    any_list=CollectionDef.AnyList|kind
DictValue.FieldsEntry: key=string value=StructuredValue
DictValue: fields=DictValue.FieldsEntry*
FullTypeDef: type_id=FullTypeId args=FullTypeDef* s=string|attr i=int|attr
FunctionDef.ArgAttrEntry: key=int value=FunctionDef.ArgAttrs
FunctionDef.ArgAttrs.AttrEntry: key=string value=AttrValue
FunctionDef.ArgAttrs: attr=FunctionDef.ArgAttrs.AttrEntry*
FunctionDef.AttrEntry: key=string value=AttrValue
FunctionDef.ControlRetEntry: key=string value=string
FunctionDef.ResourceArgUniqueIdEntry: key=int value=int
FunctionDef.RetEntry: key=string value=string
FunctionDef: signature=OpDef attr=FunctionDef.AttrEntry* arg_attr=FunctionDef.ArgAttrEntry*
    resource_arg_unique_id=FunctionDef.ResourceArgUniqueIdEntry* node_def=NodeDef* ret=FunctionDef.RetEntry*
    control_ret=FunctionDef.ControlRetEntry*
FunctionDefLibrary: function=FunctionDef* gradient=GradientDef* registered_gradients=RegisteredGradient*
FunctionSpec: fullargspec=StructuredValue is_method=bool input_signature=StructuredValue
    jit_compile=FunctionSpec.JitCompile
GradientDef: function_name=string gradient_func=string
GraphDebugInfo.FileLineCol: file_index=int|_file_index line=int|_line col=int|_col func=string|_func
    code=string|_code
GraphDebugInfo.FramesByIdEntry: key=int|_key value=GraphDebugInfo.FileLineCol
GraphDebugInfo.NameToTraceIdEntry: key=string|_key value=int|_value
GraphDebugInfo.StackTrace: file_line_cols=GraphDebugInfo.FileLineCol* frame_id=int*
GraphDebugInfo.TracesByIdEntry: key=int|_key value=GraphDebugInfo.StackTrace
GraphDebugInfo.TracesEntry: key=string|_key value=GraphDebugInfo.StackTrace
GraphDebugInfo: files=string* frames_by_id=GraphDebugInfo.FramesByIdEntry*
    traces_by_id=GraphDebugInfo.TracesByIdEntry* traces=GraphDebugInfo.TracesEntry*
    name_to_trace_id=GraphDebugInfo.NameToTraceIdEntry*
GraphDef: node=NodeDef* versions=VersionDef version=int library=FunctionDefLibrary debug_info=GraphDebugInfo
ListValue: values=StructuredValue*
MetaGraphDef.CollectionDefEntry: key=string value=CollectionDef
MetaGraphDef.MetaInfoDef.FunctionAliasesEntry: key=string value=string
MetaGraphDef.MetaInfoDef: meta_graph_version=string stripped_op_list=OpList any_info=Any tags=string*
    tensorflow_version=string tensorflow_git_version=string stripped_default_attrs=bool
    function_aliases=MetaGraphDef.MetaInfoDef.FunctionAliasesEntry*
MetaGraphDef.SignatureDefEntry: key=string value=SignatureDef
MetaGraphDef: meta_info_def=MetaGraphDef.MetaInfoDef graph_def=GraphDef saver_def=SaverDef
    collection_def=MetaGraphDef.CollectionDefEntry* signature_def=MetaGraphDef.SignatureDefEntry*
    asset_file_def=AssetFileDef* object_graph_def=SavedObjectGraph
NameAttrList.AttrEntry: key=string value=AttrValue
NameAttrList: name=string attr=NameAttrList.AttrEntry*
NamedTupleValue: name=string values=PairValue*
NodeDef.AttrEntry: key=string value=AttrValue
NodeDef.ExperimentalDebugInfo: original_node_names=string* original_func_names=string*
NodeDef: name=string op=string input=string* device=string attr=NodeDef.AttrEntry*
    experimental_debug_info=NodeDef.ExperimentalDebugInfo experimental_type=FullTypeDef
NoneValue:
OpDef.ArgDef: name=string description=string type=DataType type_attr=string number_attr=string
    type_list_attr=string handle_data=ResourceHandleProto.DtypeAndShape* is_ref=bool
    experimental_full_type=FullTypeDef
OpDef.AttrDef: name=string type=string default_value=AttrValue description=string has_minimum=bool minimum=int
    allowed_values=AttrValue
OpDef: name=string input_arg=OpDef.ArgDef* output_arg=OpDef.ArgDef* control_output=string* attr=OpDef.AttrDef*
    deprecation=OpDeprecation summary=string description=string is_commutative=bool is_aggregate=bool
    is_stateful=bool allows_uninitialized_input=bool is_distributed_communication=bool
OpDeprecation: version=int explanation=string
OpList: op=OpDef*
PairValue: key=string value=StructuredValue
RegisteredGradient: gradient_func=string registered_op_type=string
ResourceHandleProto.DtypeAndShape: dtype=DataType shape=TensorShapeProto
ResourceHandleProto: device=string container=string name=string hash_code=int maybe_type_name=string
    dtypes_and_shapes=ResourceHandleProto.DtypeAndShape*
SaveableObject: save_function=int restore_function=int
SavedAsset: asset_file_def_index=int
SavedBareConcreteFunction: concrete_function_name=string argument_keywords=string*
    allowed_positional_arguments=int function_spec=FunctionSpec
SavedConcreteFunction: bound_inputs=int* canonicalized_input_signature=StructuredValue
    output_signature=StructuredValue
SavedConstant: operation=string
SavedFunction: concrete_functions=string* function_spec=FunctionSpec
SavedModel: saved_model_schema_version=int meta_graphs=MetaGraphDef*
SavedObject.SaveableObjectsEntry: key=string value=SaveableObject
SavedObject: children=TrackableObjectGraph.TrackableObject.ObjectReference*
    dependencies=TrackableObjectGraph.TrackableObject.ObjectReference*
    slot_variables=TrackableObjectGraph.TrackableObject.SlotVariableReference*
    user_object=SavedUserObject|kind asset=SavedAsset|kind function=SavedFunction|kind
    variable=SavedVariable|kind bare_concrete_function=SavedBareConcreteFunction|kind
    constant=SavedConstant|kind resource=SavedResource|kind captured_tensor=CapturedTensor|kind
    saveable_objects=SavedObject.SaveableObjectsEntry* registered_name=string serialized_user_proto=Any
    registered_saver=string
SavedObjectGraph.ConcreteFunctionsEntry: key=string value=SavedConcreteFunction
SavedObjectGraph: nodes=SavedObject* concrete_functions=SavedObjectGraph.ConcreteFunctionsEntry*
SavedResource: device=string
SavedUserObject: identifier=string version=VersionDef metadata=string
SavedVariable: dtype=DataType shape=TensorShapeProto trainable=bool synchronization=VariableSynchronization
    aggregation=VariableAggregation name=string device=string
    experimental_distributed_variable_components=SavedVariable*
SaverDef: filename_tensor_name=string save_tensor_name=string restore_op_name=string max_to_keep=int
    sharded=bool keep_checkpoint_every_n_hours=float version=SaverDef.CheckpointFormatVersion
SignatureDef.DefaultsEntry: key=string value=TensorProto
SignatureDef.InputsEntry: key=string value=TensorInfo
SignatureDef.OutputsEntry: key=string value=TensorInfo
SignatureDef: inputs=SignatureDef.InputsEntry* outputs=SignatureDef.OutputsEntry* method_name=string
    defaults=SignatureDef.DefaultsEntry*
StructuredValue: none_value=NoneValue|kind float64_value=float|kind int64_value=int|kind
    string_value=string|kind bool_value=bool|kind tensor_shape_value=TensorShapeProto|kind
    tensor_dtype_value=DataType|kind tensor_spec_value=TensorSpecProto|kind type_spec_value=TypeSpecProto|kind
    bounded_tensor_spec_value=BoundedTensorSpecProto|kind list_value=ListValue|kind
    tuple_value=TupleValue|kind dict_value=DictValue|kind named_tuple_value=NamedTupleValue|kind
    tensor_value=TensorProto|kind numpy_value=TensorProto|kind
TensorInfo.CompositeTensor: type_spec=TypeSpecProto components=TensorInfo*
TensorInfo.CooSparse: values_tensor_name=string indices_tensor_name=string dense_shape_tensor_name=string
TensorInfo: name=string|encoding coo_sparse=TensorInfo.CooSparse|encoding
    composite_tensor=TensorInfo.CompositeTensor|encoding dtype=DataType tensor_shape=TensorShapeProto
TensorProto: dtype=DataType tensor_shape=TensorShapeProto version_number=int tensor_content=string
    half_val=int* float_val=float* double_val=float* int_val=int* string_val=string* scomplex_val=float*
    int64_val=int* bool_val=bool* dcomplex_val=float* resource_handle_val=ResourceHandleProto*
    variant_val=VariantTensorDataProto* uint32_val=int* uint64_val=int* float8_val=string
TensorShapeProto.Dim: size=int name=string
TensorShapeProto: dim=TensorShapeProto.Dim* unknown_rank=bool
TensorSpecProto: name=string shape=TensorShapeProto dtype=DataType
TrackableObjectGraph.TrackableObject.ObjectReference: node_id=int local_name=string
TrackableObjectGraph.TrackableObject.SlotVariableReference: original_variable_node_id=int slot_name=string
    slot_variable_node_id=int
TupleValue: values=StructuredValue*
TypeSpecProto: type_spec_class=TypeSpecProto.TypeSpecClass type_state=StructuredValue
    type_spec_class_name=string num_flat_components=int
VariantTensorDataProto: type_name=string metadata=string tensors=TensorProto*
VersionDef: producer=int min_consumer=int bad_consumers=int*
"""

ENUMS = """
DataType: DT_INVALID DT_FLOAT DT_DOUBLE DT_INT32 DT_UINT8 DT_INT16 DT_INT8 DT_STRING DT_COMPLEX64 DT_INT64
    DT_BOOL DT_QINT8 DT_QUINT8 DT_QINT32 DT_BFLOAT16 DT_QINT16 DT_QUINT16 DT_UINT16 DT_COMPLEX128 DT_HALF
    DT_RESOURCE DT_VARIANT DT_UINT32 DT_UINT64 DT_FLOAT8_E5M2 DT_FLOAT8_E4M3FN DT_FLOAT8_E4M3FNUZ
    DT_FLOAT8_E4M3B11FNUZ DT_FLOAT8_E5M2FNUZ DT_INT4 DT_UINT4 DT_INT2 DT_UINT2 DT_FLOAT4_E2M1FN DT_FLOAT_REF
    DT_DOUBLE_REF DT_INT32_REF DT_UINT8_REF DT_INT16_REF DT_INT8_REF DT_STRING_REF DT_COMPLEX64_REF
    DT_INT64_REF DT_BOOL_REF DT_QINT8_REF DT_QUINT8_REF DT_QINT32_REF DT_BFLOAT16_REF DT_QINT16_REF
    DT_QUINT16_REF DT_UINT16_REF DT_COMPLEX128_REF DT_HALF_REF DT_RESOURCE_REF DT_VARIANT_REF DT_UINT32_REF
    DT_UINT64_REF DT_FLOAT8_E5M2_REF DT_FLOAT8_E4M3FN_REF DT_FLOAT8_E4M3FNUZ_REF DT_FLOAT8_E4M3B11FNUZ_REF
    DT_FLOAT8_E5M2FNUZ_REF DT_INT4_REF DT_UINT4_REF DT_INT2_REF DT_UINT2_REF DT_FLOAT4_E2M1FN_REF
FullTypeId: TFT_UNSET TFT_VAR TFT_ANY TFT_PRODUCT TFT_NAMED TFT_FOR_EACH TFT_CALLABLE TFT_TENSOR TFT_ARRAY
    TFT_OPTIONAL TFT_LITERAL TFT_ENCODED TFT_SHAPE_TENSOR TFT_BOOL TFT_UINT8 TFT_UINT16 TFT_UINT32 TFT_UINT64
    TFT_INT8 TFT_INT16 TFT_INT32 TFT_INT64 TFT_HALF TFT_FLOAT TFT_DOUBLE TFT_BFLOAT16 TFT_COMPLEX64
    TFT_COMPLEX128 TFT_STRING TFT_DATASET TFT_RAGGED TFT_ITERATOR TFT_MUTEX_LOCK TFT_LEGACY_VARIANT
FunctionSpec.JitCompile: DEFAULT ON OFF
SaverDef.CheckpointFormatVersion: LEGACY V1 V2
TypeSpecProto.TypeSpecClass: UNKNOWN SPARSE_TENSOR_SPEC INDEXED_SLICES_SPEC RAGGED_TENSOR_SPEC
    TENSOR_ARRAY_SPEC DATA_DATASET_SPEC DATA_ITERATOR_SPEC OPTIONAL_SPEC PER_REPLICA_SPEC VARIABLE_SPEC
    ROW_PARTITION_SPEC REGISTERED_TYPE_SPEC EXTENSION_TYPE_SPEC
VariableAggregation: VARIABLE_AGGREGATION_NONE VARIABLE_AGGREGATION_SUM VARIABLE_AGGREGATION_MEAN
    VARIABLE_AGGREGATION_ONLY_FIRST_REPLICA
VariableSynchronization: VARIABLE_SYNCHRONIZATION_AUTO VARIABLE_SYNCHRONIZATION_NONE
    VARIABLE_SYNCHRONIZATION_ON_WRITE VARIABLE_SYNCHRONIZATION_ON_READ
"""
