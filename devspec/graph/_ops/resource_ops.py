"""The ops of stock TensorFlow that have a `shared_name`, by what their kernel does if that is empty.

The tests hold those sets against real runs. The last sets here are the ops that use a variable or a table.
"""

from devspec.graph._wire.resource_filter import ResourceFilter

ANONYMOUS_NAME = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""As a `shared_name`, this asks for a new resource on each run. It is `ResourceHandle::ANONYMOUS_NAME`."""


def _ops(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


REF_VARIABLES = _ops("Variable VariableV2")
STAGING = _ops("""
    Stage StageClear StagePeek StageSize Unstage
    MapClear MapIncompleteSize MapPeek MapSize MapStage MapUnstage MapUnstageNoKey
    OrderedMapClear OrderedMapIncompleteSize OrderedMapPeek OrderedMapSize OrderedMapStage OrderedMapUnstage
    OrderedMapUnstageNoKey
""")
_BATCHING = _ops("Batch BatchFunction Unbatch UnbatchGrad")
_SPARSE_WRITERS = _ops("AddManySparseToTensorsMap AddSparseToTensorsMap")

TAKE_NODE_NAME = REF_VARIABLES | STAGING | _BATCHING | _SPARSE_WRITERS
TABLES = _ops("""
    HashTable HashTableV2 MutableDenseHashTable MutableDenseHashTableV2 MutableHashTable MutableHashTableV2
    MutableHashTableOfTensors MutableHashTableOfTensorsV2
""")
"""These take the node's name under `use_node_name_sharing`. Otherwise the table is the node's own."""
TAKE_EMPTY_NAME = _ops("MutexV2 SummaryWriter VarHandleOp")
"""For these "" is a name like any other, so all such nodes of one op on one device share a resource."""
_PRIVATE = _ops("""
    Barrier ConditionalAccumulator ResourceConditionalAccumulator SparseConditionalAccumulator
    FIFOQueue FIFOQueueV2 PaddingFIFOQueue PaddingFIFOQueueV2 PriorityQueue PriorityQueueV2
    RandomShuffleQueue RandomShuffleQueueV2
    FixedLengthRecordReader FixedLengthRecordReaderV2 IdentityReader IdentityReaderV2 LMDBReader
    TFRecordReader TFRecordReaderV2 TextLineReader TextLineReaderV2 WholeFileReader WholeFileReaderV2
    Iterator IteratorV2 MultiDeviceIterator OneShotIterator TakeManySparseFromTensorsMap
    ExperimentalStatsAggregatorHandle StatsAggregatorHandle StatsAggregatorHandleV2
    ExperimentalThreadPoolHandle ThreadPoolHandle
""")
"""These make a resource that no other node can name."""
ALL = TAKE_NODE_NAME | TABLES | TAKE_EMPTY_NAME | _PRIVATE

WITHOUT_HANDLE = STAGING | _BATCHING | _SPARSE_WRITERS | {"TakeManySparseFromTensorsMap"}
"""These use their resource themselves, so their outputs tie no other node to its device."""
ON_GPUS = REF_VARIABLES | STAGING | _ops("BatchFunction FIFOQueueV2 IteratorV2 MutexV2 VarHandleOp")
"""These have a kernel for GPUs. The rest of `ALL` run on a CPU, whatever they ask for."""

VARIABLES = REF_VARIABLES | {"VarHandleOp"}
ASSIGNMENTS = _ops("Assign AssignVariableOp")
ASK_IF_INITIALIZED = _ops("IsVariableInitialized VarIsInitializedOp")
PURE_READS = _ops("ReadVariableOp ResourceGather ResourceGatherNd")
"""These are stateful, but Grappler knows that they have no side effects."""
VARIABLE_READERS = PURE_READS | _ops(
    "VariableShape AssignAddVariableOp AssignSubVariableOp AssignAdd AssignSub"
)
"""These fail if their variable has no value."""
NAME_VARIABLE_TYPE = PURE_READS | _ops("""
    VarHandleOp AssignVariableOp AssignAddVariableOp AssignSubVariableOp ResourceScatterUpdate
    ResourceScatterAdd ResourceScatterSub ResourceScatterMul ResourceScatterDiv ResourceScatterMin
    ResourceScatterMax
""")
"""The `dtype` of these is the type of their variable."""
CONSTANT_TABLES = _ops("HashTable HashTableV2")
ANONYMOUS_TABLE = "AnonymousHashTable"
"""This makes a new table each time that it runs, and the table lives only as long as its handle."""
TABLE_READERS = _ops("LookupTableFind LookupTableFindV2")


def resource_filter() -> ResourceFilter:
    return ResourceFilter(ALL, TAKE_EMPTY_NAME, ANONYMOUS_NAME)
