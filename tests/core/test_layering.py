"""Holds the includes of the product's sources to the table of folders in docs/architecture.md."""

import re

import pytest

SOURCE_FOLDERS = ("runtime", "ops", "frontend", "cl_kernels", "tools")
LIBRARY_HOMES = {
    r"onnxcl_schema|google/protobuf": ("frontend/", "runtime/bindings/onnxruntime/model_writer.cc"),
    r"CL/": ("runtime/cl/",),
}


@pytest.fixture(scope="module")
def reachable(root):
    """For each folder of the table: itself, those that it names, and whatever those reach."""
    page = (root / "docs/architecture.md").read_text()
    table = re.search(r"^\| folder \| builds on \|.*\n.*\n((?:\|.*\n)+)", page, re.M)[1]
    reach = {}
    for row in table.splitlines():
        (folder,), below = (re.findall(r"`([\w/]+)`", cell) for cell in row.split("|")[1:3])
        # A row can name only those above it, so there is no cycle.
        reach[folder] = {folder}.union(*(reach[name] for name in below))
    return reach


@pytest.fixture(scope="module")
def includes(root):
    return [
        (str(path.relative_to(root)), name)
        for folder in SOURCE_FOLDERS
        for path in (root / folder).rglob("*")
        if path.suffix in (".cc", ".h", ".hpp")
        for name in re.findall(r'^#include ["<](.+)[">]', path.read_text(), re.M)
    ]


def folder_of(path, folders):
    homes = [folder for folder in folders if path.startswith(folder + "/")]
    assert homes, f"{path} is in no folder of the table in docs/architecture.md"
    return max(homes, key=len)


def violations(includes, reachable):
    return [
        f"{source} includes {name}"
        for source, name in includes
        if name.split("/")[0] in SOURCE_FOLDERS
        and folder_of(name, reachable) not in reachable[folder_of(source, reachable)]
    ]


def test_folders_include_only_what_they_build_on(includes, reachable):
    assert len(includes) > 1000
    assert violations(includes, reachable) == []


def test_an_upward_include_is_found(reachable):
    upward = [("runtime/ir/graph.cc", "frontend/model_info.h")]
    sideways = [("runtime/passes/fuse.cc", "ops/cl/plan_graph.h")]
    assert len(violations(upward + sideways, reachable)) == 2


@pytest.mark.parametrize("library", LIBRARY_HOMES)
def test_slow_headers_stay_in_their_folder(includes, library):
    users = {source for source, name in includes if re.match(library, name)}
    assert users
    assert [source for source in users if not source.startswith(LIBRARY_HOMES[library])] == []


def test_the_provider_uses_only_the_public_api(includes):
    home = "runtime/bindings/onnxruntime/"
    inner = {name for source, name in includes if source.startswith(home)}
    assert {name for name in inner if name.split("/")[0] in SOURCE_FOLDERS} == {
        name for name in inner if name.startswith(home)
    }
    users = {source for source, name in includes if name.startswith("onnxruntime")}
    assert users == {home + "ort.h"}
