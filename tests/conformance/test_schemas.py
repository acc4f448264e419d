"""Compares the op table with the schemas of onnx and onnxruntime, to show a release's news."""

from collections import defaultdict
from pathlib import Path

import onnx
from conformance_tools import read_rows
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

MICROSOFT = "com.microsoft"
# Accepted in any op, since it never had a meaning.
HINT = "consumed_inputs"


def schemas_by_op():
    """Oldest first."""
    schemas = onnx.defs.get_all_schemas_with_history()
    schemas += [schema for schema in get_all_operator_schema() if schema.domain == MICROSOFT]
    by_op = defaultdict(list)
    for schema in sorted(schemas, key=lambda schema: schema.since_version):
        by_op[schema.domain, schema.name].append(schema)
    return by_op


def default_of(attribute):
    """As the table would spell it, or None."""
    proto = onnx.AttributeProto.FromString(attribute._default_value)
    if proto.type == proto.FLOAT:
        return f"{proto.f:g}"
    return {proto.INT: str(proto.i), proto.STRING: proto.s.decode()}.get(proto.type)


def gaps(schema, row):
    if schema.max_input > row.inputs:
        yield f"inputs from {row.inputs} on"
    if schema.max_output > row.outputs:
        yield f"outputs from {row.outputs} on"
    listed = dict(entry.partition("=")[::2] for entry in row.attributes.split())
    for name, attribute in schema.attributes.items():
        if name not in listed and name != HINT:
            yield f"attribute {name}"
        elif listed.get(name) and default_of(attribute) not in [None, *listed[name].split("|")]:
            yield f"the default of {name}"


def differences(rows):
    for (domain, name), schemas in schemas_by_op().items():
        own = [row for row in rows if (row.domain, row.name) == (domain, name)]
        label = f"{domain}.{name}".removeprefix(".")
        if not own and domain != MICROSOFT:
            yield f"{label}: the op"
        for schema in schemas if own else []:
            covering = [row for row in own if row.first <= schema.since_version <= row.last]
            if not covering:
                yield f"{label}: opset {schema.since_version}"
            yield from (f"{label}: {gap}" for row in covering for gap in gaps(schema, row))


def test_only_the_listed_parts_are_refused(build_dir):
    lines = Path(__file__).with_name("refused.txt").read_text().splitlines()
    listed = [line for line in lines if not line.startswith("#")]
    assert sorted(set(differences(read_rows(build_dir)))) == listed


def test_newest_opsets_are_the_packages(build_dir):
    """Before raising one, read what changed in each op of the new opset: defaults and text too."""
    ours, theirs = defaultdict(int), defaultdict(int)
    for row in read_rows(build_dir):
        ours[row.domain] = max(ours[row.domain], row.last)
    for (domain, _), schemas in schemas_by_op().items():
        theirs[domain] = max(theirs[domain], schemas[-1].since_version)
    assert ours == theirs
