"""TFRecord files of `tf.train.Example`, without TensorFlow.

A record is its length (8 bytes), that length's checksum, the payload and the payload's checksum.
"""

import struct
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from gengoal.errors import ChecksumError, InputError

MAX_BYTES = 2**31 - 1
"""Protocol buffers can hold no more."""


def _checksum(data: bytes) -> bytes:
    import google_crc32c

    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def index_records(path: Path) -> tuple[list[tuple[int, int]], bool]:
    """The offset and length of each whole payload, and whether the file ends inside a further record."""
    records, position, size = list[tuple[int, int]](), 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while len(header := file.read(12)) == 12:
            if _checksum(header[:8]) != header[8:]:
                raise ChecksumError(f"{path} is damaged: the header of record {len(records)} has a bad checksum")
            length = int.from_bytes(header[:8], "little")
            if position + length + 16 > size:
                break
            records.append((position + 12, length))
            position = file.seek(position + length + 16)
    return records, position < size


def read_example(path: Path, offset: int, length: int) -> Mapping[str, Any]:
    """Each feature's flat list of bytes, floats or integers."""
    from google.protobuf.message import DecodeError

    if length > MAX_BYTES:
        raise InputError(f"{path} has a record of over 2 GB")
    with path.open("rb") as file:
        file.seek(offset)
        payload = file.read(length)
        if _checksum(payload) != file.read(4):
            raise ChecksumError(f"{path} is damaged: the record at byte {offset - 12} has a bad checksum")
    try:
        entries = _example_class().FromString(payload).features.feature
    except DecodeError as error:
        raise InputError(f"the record at byte {offset - 12} of {path} is not a tf.train.Example") from error
    return {e.key: e.value.strings.value or e.value.floats.value or e.value.integers.value for e in entries}


@cache
def _example_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    messages: dict[str, list[tuple[str, Any, Any]]] = {
        "Strings": [("value", many, field.TYPE_BYTES)],
        "Floats": [("value", many, field.TYPE_FLOAT)],
        "Integers": [("value", many, field.TYPE_INT64)],
        "Feature": [("strings", one, "Strings"), ("floats", one, "Floats"), ("integers", one, "Integers")],
        "Entry": [("key", one, field.TYPE_STRING), ("value", one, "Feature")],
        "Features": [("feature", many, "Entry")],
        "Example": [("features", one, "Features")],
    }
    schema = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for message, fields in messages.items():
        added = schema.message_type.add(name=message)
        for number, (name, label, kind) in enumerate(fields, 1):
            added.field.add(
                name=name, number=number, label=label, **{"type_name" if kind in messages else "type": kind}
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
