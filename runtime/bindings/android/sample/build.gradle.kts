plugins {
    id("com.android.application")
}

android {
    namespace = "org.onnxcl.sample"
    compileSdk = 35

    defaultConfig {
        minSdk = 24
        targetSdk = 35
        versionCode = 1
        ndk { abiFilters += listOf("arm64-v8a", "x86_64") }
    }
    sourceSets.getByName("main").assets.srcDir(file("../../../../models/demo"))
    // Uncompressed models are mapped instead of copied.
    androidResources { noCompress += listOf("onnx", "data") }
}

dependencies {
    implementation(project(":onnxcl"))
}
