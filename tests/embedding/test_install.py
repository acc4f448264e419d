"""The installed package, used from outside the checkout by the samples of docs/embedding.md."""

import re
import shlex

import pytest
from embedding_support import (
    DEMO,
    ROOT,
    declared_functions,
    exported_symbols,
    needed_libraries,
    run,
    samples,
)

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
LARGEST_LIBRARY_BYTES = 5_000_000


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """Moved after it is installed, so that no absolute path can be relied on."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", build_dir, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "classify.c").write_text(samples("embedding.md", "c")[0])
    (tmp_path / "classify.cc").write_text(samples("embedding.md", "cpp")[0])
    (tmp_path / "CMakeLists.txt").write_text(samples("embedding.md", "cmake")[0])
    return tmp_path


def check_classifies(program):
    assert "digit 1" in run(program, DEMO / "model.onnx")


def as_subdirectory(project):
    lists = project / "CMakeLists.txt"
    vendored = f"add_subdirectory({ROOT} onnxcl)"
    lists.write_text(re.sub(r"find_package\(onnxcl.*\)", vendored, lists.read_text()))
    run("cmake", "-S", project, "-B", project / "build", "-G", "Ninja")


def test_cmake_package(prefix, project):
    run("cmake", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", project / "build")
    check_classifies(project / "build/classify_c")
    check_classifies(project / "build/classify_cpp")


@pytest.mark.parametrize(
    ("compiler", "standard", "source"),
    [("cc", "c99", "classify.c"), ("c++", "c++17", "classify.cc")],
)
def test_pkg_config(prefix, project, compiler, standard, source):
    (folder,) = prefix.glob("**/pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "onnxcl", env={"PKG_CONFIG_PATH": str(folder)})
    flags = [*shlex.split(flags), f"-Wl,-rpath,{folder.parent}"]
    run(compiler, f"-std={standard}", *STRICT, source, *flags, cwd=project)
    check_classifies(project / "a.out")


def test_other_samples_compile(prefix):
    fragments = "\n".join(samples("embedding.md", "cpp")[1:])
    source = prefix / "fragments.cc"
    source.write_text("#include <onnxcl/onnxcl.hpp>\n" + fragments)
    run("c++", "-std=c++17", *STRICT, "-fsyntax-only", f"-I{prefix}/include", source)


def test_installed_onnx_run(prefix):
    assert "1 passed, 0 failed" in run(prefix / "bin/onnx-run", "test", DEMO, cwd=prefix)


def test_notices_name_every_library_that_is_linked_statically(prefix, build_dir):
    notices = (prefix / "share/doc/onnxcl/THIRD_PARTY_NOTICES.txt").read_text()
    headings = " ".join(re.findall(r"^== .*", notices, re.MULTILINE)).lower()
    commands = run("ninja", "-C", build_dir, "-t", "commands", "-s", "onnx-run")
    archives = set(re.findall(r"/lib(?!onnxcl)([a-z0-9]+)[\w-]*\.a\b", commands))
    names = {{"absl": "abseil", "z": "zlib"}.get(name, name) for name in archives}
    assert "png" in names
    assert [name for name in names if name not in headings] == []
    assert "General Public License" not in notices


def test_add_subdirectory_gives_the_headers(project):
    as_subdirectory(project)
    commands = run("ninja", "-C", project / "build", "-t", "commands", "classify_c").splitlines()
    (compile_sample,) = (line for line in commands if line.endswith("classify.c"))
    run("sh", "-c", compile_sample, cwd=project / "build")


@pytest.mark.full
def test_add_subdirectory_builds(project):
    as_subdirectory(project)
    run("cmake", "--build", project / "build", timeout=3600)
    check_classifies(project / "build/classify_cpp")


@pytest.mark.parametrize(
    ("packaged", "is_taken"), [("2.8.0-1", True), ("2.9.0-1", False), ("2.8.01-1", False)]
)
def test_a_distributions_sources_serve_only_in_the_pinned_version(tmp_path, packaged, is_taken):
    (tmp_path / "debian").mkdir()
    (tmp_path / "debian/changelog").write_text(f"utf8proc ({packaged}) unstable; urgency=low\n")
    (tmp_path / "ask.cmake").write_text(f"""include({ROOT}/cmake/pinned_folder.cmake)
        onnxcl_is_pinned_folder({tmp_path} 2.8.0 answer)
        message("taken: ${{answer}}")""")
    assert ("taken: TRUE" in run("cmake", "-P", tmp_path / "ask.cmake")) == is_taken


def test_debian_package(build_dir, tmp_path):
    run("cpack", "-B", tmp_path, cwd=build_dir)
    (package,) = tmp_path.glob("onnxcl_*.deb")
    contents = run("dpkg-deb", "--contents", package)
    for file in ("bin/onnx-run", "libonnxcl.so.0", "onnxcl.hpp", "onnxcl.pc", "onnxclConfig.cmake"):
        assert file in contents
    assert "libc6" in run("dpkg-deb", "--field", package, "Depends")


def test_exports_only_the_api(build_dir):
    assert exported_symbols(build_dir / "libonnxcl.so") == declared_functions() | {"JNI_OnLoad"}


def test_library_is_small_with_its_dependencies_inside(build_dir, tmp_path):
    if "CMAKE_BUILD_TYPE:STRING=Release" not in (build_dir / "CMakeCache.txt").read_text():
        pytest.skip("not a release build")
    if not (build_dir / "third_party/protobuf").exists():
        pytest.skip("built with ONNXCL_DEPENDENCIES=PACKAGES")
    stripped = tmp_path / "libonnxcl.so"
    run("strip", "-o", stripped, build_dir / "libonnxcl.so")
    assert not re.search("absl|proto|re2|utf8|CL", " ".join(needed_libraries(stripped)))
    assert stripped.stat().st_size <= LARGEST_LIBRARY_BYTES
