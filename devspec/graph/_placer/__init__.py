"""What TensorFlow's placer does with a graph on a target. Nothing here is worded. These are its steps:

1. `order` sorts the nodes as the importer does.
2. `kernels` and `forms` say which device types each node supports.
3. `groups` holds the nodes that must share a device, and `demands` what each group asks for.
4. `constraints` and `inspection` join those groups.
5. `assignment` gives each group a device.

`dry_run` takes a graph through them. Native code loops over nodes.
The rules are in Python, where they are worked out once for each distinct name and form.
"""
