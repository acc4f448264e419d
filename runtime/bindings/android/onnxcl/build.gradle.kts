plugins {
    id("com.android.library")
}

val repository = file("../../../..")
val prefabFolder = layout.buildDirectory.dir("onnxcl-prefab").get().asFile

android {
    namespace = "org.onnxcl"
    compileSdk = 35
    ndkVersion = "28.1.13356709"

    defaultConfig {
        minSdk = 24
        consumerProguardFiles("proguard.txt")
        // x86_64 is for emulators.
        ndk { abiFilters += listOf("arm64-v8a", "x86_64") }
        externalNativeBuild {
            cmake {
                targets += "onnxcl"
                arguments += listOf(
                    "-DANDROID_STL=c++_static",
                    "-DCMAKE_BUILD_TYPE=Release",
                    "-DONNXCL_BUILD_TESTS=OFF",
                    "-DONNXCL_BUILD_TOOLS=OFF",
                    "-DONNXCL_PREFAB_DIR=$prefabFolder",
                )
            }
        }
    }
    externalNativeBuild {
        cmake {
            path = repository.resolve("CMakeLists.txt")
            version = "3.22.1+"
        }
    }
    sourceSets.getByName("main").java.srcDir(repository.resolve("runtime/bindings/java"))
}

// CMake writes the Prefab package. The plugin's own would declare the hidden static libc++, and
// Prefab refuses such a shared library.
tasks.withType<Zip>().matching { it.name.matches(Regex("bundle(Debug|Release)Aar")) }.configureEach {
    from(prefabFolder) { into("prefab") }
    from(repository.resolve("THIRD_PARTY_NOTICES.txt"))
}
