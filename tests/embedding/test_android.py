"""The Java classes and the JNI layer on a desktop JVM, and the files that go into the AAR."""

import json
import re
from xml.etree import ElementTree

import camera_scene
import pytest
from embedding_support import (
    BINDINGS,
    DEMO,
    ROOT,
    declared_functions,
    exported_symbols,
    run,
    samples,
)

ANDROID = BINDINGS / "android"
ATTRIBUTE = "{http://schemas.android.com/apk/res/android}"
# These use more of Android than there are stand-ins for.
NEEDS_ANDROID = {"MainActivity.java", "CameraFeed.java"}


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    # Java 8 is what Android offers.
    library = (BINDINGS / "java").rglob("*.java")
    run("javac", "--release", "8", "-Xlint:all,-options", "-Werror", "-d", folder, *library)
    for sample in samples("android.md", "java"):
        (folder / (re.search(r"class (\w+)", sample)[1] + ".java")).write_text(sample)
    sources = [*ANDROID.glob("*/src/**/*.java"), *(ROOT / "tests/embedding").rglob("*.java")]
    sources = [source for source in sources if source.name not in NEEDS_ANDROID]
    run("javac", "-cp", folder, "-d", folder, *sources, *folder.glob("*.java"))
    return folder


@pytest.fixture
def java(classes, build_dir, tmp_path):
    def start(*arguments, env=None):
        flags = ["-Xcheck:jni", "-cp", classes, f"-Djava.library.path={build_dir}"]
        flags += ["--add-opens", "java.base/java.io=ALL-UNNAMED", "-Djava.awt.headless=true"]
        output = run("java", *flags, *arguments, tmp_path, env=env, cwd=tmp_path)
        assert not re.search("WARNING in native method|WARNING: JNI|Exception", output), output
        return output

    return start


def test_java_api(java, build_dir):
    assert "passed" in java("JavaApiChecks", build_dir / "tests/embedding/models")


def test_frames_go_through_two_models(java, tmp_path):
    detector, second, frames = camera_scene.save_scene(tmp_path)
    camera_scene.check_output(java("CameraPipeline", detector, second, frames), detector, second)


def test_devices_queues_and_pictures(java, build_dir, tmp_path):
    assert "passed" in java("DeviceChecks", build_dir / "tests/embedding/models")
    assert json.loads((tmp_path / "report.json").read_text())["complete"]


def test_sample_app_reads_a_digit_in_a_frame(java):
    output = java("SampleAppCheck", DEMO)
    assert "The digit is 7" in output
    assert "reference" not in output


def test_sample_app_without_opencl(java):
    output = java("SampleAppCheck", DEMO, env={"ONNXCL_OPENCL_LIBRARY": "libabsent.so"})
    assert re.search("WARNING: running on the slow host reference.*libabsent.so", output, re.DOTALL)
    assert re.search("The digit is 7 .*\non reference", output)


def test_manifest_names_every_library_that_the_loader_tries():
    loader = (ROOT / "runtime/cl/driver_libraries.h").read_text()
    tried = set(re.findall(r'"(lib[\w-]+\.so)"', loader[loader.index("kAndroidLibraries") :]))
    manifest = ElementTree.parse(ANDROID / "onnxcl/src/main/AndroidManifest.xml")
    entries = manifest.findall("application/uses-native-library")
    assert "libOpenCL.so" in tried
    assert {entry.get(ATTRIBUTE + "name") for entry in entries} == tried
    assert {entry.get(ATTRIBUTE + "required") for entry in entries} == {"false"}


def test_proguard_keeps_what_native_code_looks_up(classes):
    native = "".join(file.read_text() for file in sorted((BINDINGS / "jni").glob("*.cc")))
    rules = (ANDROID / "onnxcl/proguard.txt").read_text()
    kept = dict(re.findall(r"-keep class org\.onnxcl\.(\w+) \{(.*?)\}", rules, re.DOTALL))
    assert set(re.findall(r"org/onnxcl/(\w+)", native)) == set(kept)

    def members(name):
        listing = run("javap", "-p", "-cp", classes, f"org.onnxcl.{name}")
        return listing.replace(f"org.onnxcl.{name}(", "<init>(")

    looked_up = set(re.findall(r'GetMethodID\(\w+, "([^"]+)"', native))
    assert set(re.findall(r"(\S+)\(", rules)) == looked_up
    for name, body in kept.items():
        for member in re.findall(r"\S.*\)", body):
            assert member in members(name)

    assert "native <methods>;" in kept["Native"]
    registered = set(re.findall(r'Method<.*>\("(\w+)"', native))
    assert set(re.findall(r" native \S+ (\w+)\(", members("Native"))) == registered


def test_prefab_layout(build_dir, tmp_path):
    settings = dict(LIBRARY=build_dir / "libonnxcl.so", OUTPUT=tmp_path, STRIP="strip")
    settings |= dict(VERSION="1.2.3", ABI="arm64-v8a", API=24, NDK=28)
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    run("cmake", *flags, "-P", ANDROID / "prefab.cmake")

    module = tmp_path / "modules/onnxcl"
    libs = module / "libs/android.arm64-v8a"
    package = dict(schema_version=2, name="onnxcl", version="1.2.3", dependencies=[])
    abi = dict(abi="arm64-v8a", api=24, ndk=28, stl="none", static=False)
    assert json.loads((tmp_path / "prefab.json").read_text()) == package
    assert json.loads((libs / "abi.json").read_text()) == abi
    assert json.loads((module / "module.json").read_text()) == {"library_name": "libonnxcl"}
    assert {file.name for file in module.glob("include/onnxcl/*")} == {"onnxcl.h", "onnxcl.hpp"}
    assert declared_functions() <= exported_symbols(libs / "libonnxcl.so")


def test_the_aar_is_given_the_notices():
    script = (ROOT / "runtime/bindings/android/onnxcl/build.gradle.kts").read_text()
    bundled = re.findall(r'from\(repository.resolve\("(.*)"\)\)', script.split("Aar")[1])
    assert bundled == ["THIRD_PARTY_NOTICES.txt"]
    assert "== RE2" in (ROOT / bundled[0]).read_text()
