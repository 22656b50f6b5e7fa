"""The oracles, protobuf writers and generators that the tests, benchmarks and fuzz targets share."""
