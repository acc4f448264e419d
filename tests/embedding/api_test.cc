// The C API, mostly through its C++ header, against the shared library.

#include <gtest/gtest.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <future>
#include <iterator>

#include "onnxcl/onnxcl.hpp"

namespace onnxcl {
namespace {

using Floats = std::vector<float>;
using File = std::unique_ptr<FILE, int (*)(FILE*)>;

std::string ReadModelFile(const std::string& name) {
  std::ifstream file(MODELS + name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

File TemporaryFile(const std::string& contents) {
  File file(std::tmpfile(), std::fclose);
  EXPECT_EQ(write(fileno(file.get()), contents.data(), contents.size()), contents.size());
  return file;
}

template <typename Body>
onnxcl_status StatusOf(Body body) {
  try {
    body();
    return ONNXCL_OK;
  } catch (const Error& error) {
    EXPECT_STRNE(error.what(), "");
    return error.status();
  }
}

void Count(void* counter) { ++*static_cast<int*>(counter); }

// One device for all tests, so that they share compiled programs.
class Api : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    device_ = std::make_unique<Device>(Options().Set("cache_dir", ""));
  }
  static void TearDownTestSuite() { device_.reset(); }

  static Options Shared() { return std::move(Options().SetDevice(device_->get())); }
  static Model Load(const std::string& name) { return Model::FromFile(MODELS + name, Shared()); }
  static Value Row() { return Value::Copy<float>({1, 4}, {1, 2, 3, 4}); }
  static void ExpectAdds(const Model& model) {
    EXPECT_EQ(Context(model).Run({Row()})[0].ToVector<float>(), Floats({11, 22, 33, 44}));
  }

  static inline std::unique_ptr<Device> device_;
};

TEST_F(Api, DescribesTheModelAndTheDevices) {
  const Model model = Load("add.onnx");
  ASSERT_EQ(model.input_count(), 1);
  const onnxcl_value_info& input = model.input(0);
  EXPECT_STREQ(input.name, "x");
  EXPECT_EQ(input.dtype, ONNXCL_FLOAT32);
  EXPECT_EQ(Shape(input.shape, input.shape + input.rank), Shape({-1, 4}));
  EXPECT_STREQ(input.dim_names[0], "rows");
  EXPECT_EQ(onnxcl_model_output(model.get(), 1), nullptr);

  onnxcl_device_list* list = nullptr;
  ASSERT_EQ(onnxcl_device_list_create(&list), ONNXCL_OK);
  EXPECT_STREQ(onnxcl_device_list_get(list, device_->info().index)->name,
               model.device().info().name);
  onnxcl_device_list_release(list);
}

TEST_F(Api, GivesMetadataAndInferredShapes) {
  const Model model = Load("described.onnx");
  EXPECT_STREQ(model.metadata().producer_name, "test");
  EXPECT_EQ(model.metadata().version, 7);
  EXPECT_EQ(model.properties().at("labels"), std::string("é\0b", 4));
  EXPECT_EQ(model.output(0).rank, -1);
  const onnxcl_value_info& output = model.InferOutput(0);
  EXPECT_EQ(Shape(output.shape, output.shape + output.rank), Shape({-1, 4}));
  EXPECT_STREQ(output.dim_names[0], "rows");
  EXPECT_EQ(StatusOf([&] { model.InferOutput(1); }), ONNXCL_INVALID_ARGUMENT);
}

TEST_F(Api, FeedsAndReplacesInitializers) {
  const auto load = [](const Options& options) {
    return Model::FromFile(MODELS "described.onnx", options);
  };
  const Value weights = Value::Copy<float>({4}, {2, 2, 2, 0});
  EXPECT_STREQ(load(Shared()).overridable(0).name, "w");
  const Model fed = load(Shared().Set("feed_initializer", "w"));
  EXPECT_EQ(Context(fed).Run({Row(), weights})[0].ToVector<float>(), Floats({2, 4, 6, 0}));
  const Model replaced = load(Shared().SetInitializer("w", weights.get()));
  EXPECT_EQ(Context(replaced).Run({Row()})[0].ToVector<float>(), Floats({2, 4, 6, 0}));
  EXPECT_EQ(StatusOf([&] { load(Shared().Set("feed_initializer", "x")); }),
            ONNXCL_INVALID_ARGUMENT);
  EXPECT_EQ(StatusOf([&] { load(Shared().SetInitializer("w", Row().get())); }),
            ONNXCL_INVALID_ARGUMENT);
}

TEST_F(Api, FindsNodesThatAreRefusedForTheirInputs) {
  const std::string bytes = ReadModelFile("grid.onnx");
  std::string found;
  const auto note = [](void* list, const char* node, const char* op_type, const char* /*why*/) {
    *static_cast<std::string*>(list) += std::string(node) + "=" + op_type + " ";
  };
  EXPECT_EQ(onnxcl_find_unsupported(bytes.data(), bytes.size(), nullptr, note, &found), ONNXCL_OK);
  EXPECT_EQ(found, "z=NoSuchOp y=GridSample ");
}

TEST_F(Api, LoadsFromMemoryThatIsThenFreed) {
  std::string bytes = ReadModelFile("add.onnx");
  const Model model = Model::FromMemory(bytes.data(), bytes.size(), Shared());
  bytes.assign(bytes.size(), '\0');
  ExpectAdds(model);
}

TEST_F(Api, LoadsFromTheMiddleOfAFile) {
  constexpr int kOffset = 5003;
  const std::string bytes = ReadModelFile("add.onnx");
  const auto size = static_cast<int64_t>(bytes.size());
  File file = TemporaryFile(std::string(kOffset, 'x') + bytes + "tail");
  const int fd = fileno(file.get());
  EXPECT_EQ(StatusOf([&] { Model::FromDescriptor(fd, kOffset, size + 5, Shared()); }),
            ONNXCL_INVALID_ARGUMENT);
  const Model model = Model::FromDescriptor(fd, kOffset, size, Shared());
  file.reset();
  ExpectAdds(model);
}

TEST_F(Api, AsksForExternalWeights) {
  const std::string bytes = ReadModelFile("external.onnx");
  const auto load = [&](onnxcl_external_fn read, void* user_data) {
    return Model::FromMemory(bytes.data(), bytes.size(), Shared().SetExternalData(read, user_data));
  };
  const auto from_memory = [](void* text, const char* location, onnxcl_external_data* result) {
    const std::string& weights = *static_cast<std::string*>(text) = ReadModelFile(location);
    result->data = weights.data();
    result->size = static_cast<int64_t>(weights.size());
    return onnxcl_status{ONNXCL_OK};
  };
  const auto from_file = [](void* file, const char*, onnxcl_external_data* result) {
    result->fd = fileno(static_cast<FILE*>(file));
    result->offset = 3;
    return onnxcl_status{ONNXCL_OK};
  };
  const auto refuse = [](void*, const char*, onnxcl_external_data*) {
    return onnxcl_status{ONNXCL_INVALID_MODEL};
  };
  std::string storage;
  ExpectAdds(load(from_memory, &storage));
  ExpectAdds(load(from_file, TemporaryFile("odd" + ReadModelFile("weights.data")).get()));
  EXPECT_EQ(StatusOf([&] { load(refuse, nullptr); }), ONNXCL_INVALID_MODEL);
}

TEST_F(Api, ReleasesTheCallersMemoryOnce) {
  const std::string bytes = ReadModelFile("add.onnx");
  int releases = 0;
  onnxcl_model* model = nullptr;
  ASSERT_EQ(onnxcl_model_load_memory(bytes.data(), bytes.size(), Count, &releases, Shared().get(),
                                     &model),
            ONNXCL_OK);
  ExpectAdds(Model(model));
  EXPECT_EQ(releases, 1);

  EXPECT_EQ(onnxcl_model_load_memory("junk", 4, Count, &releases, Shared().get(), &model),
            ONNXCL_INVALID_MODEL);
  EXPECT_EQ(model, nullptr);
  EXPECT_EQ(releases, 2);
  EXPECT_NE(onnxcl_tensor_wrap(ONNXCL_INT8, nullptr, 0, "x", 1, Count, &releases, nullptr),
            ONNXCL_OK);
  EXPECT_EQ(releases, 3);
}

TEST_F(Api, RereadsAWrappedInputAndFillsTheCallersBuffer) {
  Context context(Load("add.onnx"));
  Floats x = {1, 2, 3, 4};
  Floats y(4);
  const Value input = Value::Wrap({1, 4}, x.data(), x.size());
  const Value first = context.Run({input})[0];
  x[0] = 5;
  context.Read(context.Run({input}, {.keep_on_device = {1}})[0], y.data(), 16);
  EXPECT_EQ(y, Floats({15, 22, 33, 44}));
  EXPECT_EQ(first.data<float>()[0], 11);
  EXPECT_EQ(StatusOf([&] { context.Read(first, y.data(), 15); }), ONNXCL_INVALID_ARGUMENT);
}

TEST_F(Api, AnOutputNeverAliasesTheCallersInput) {
  std::vector<int32_t> x = {7, 8};
  const Value y = Context(Load("identity.onnx")).Run({Value::Wrap({2}, x.data(), x.size())})[0];
  x[0] = 0;
  EXPECT_EQ(y.data<int32_t>()[0], 7);
}

TEST_F(Api, PassesStringsSequencesAndOptionals) {
  Context context(Load("kinds.onnx"));
  const std::string with_zero("a\0b", 3);
  const Value text = Value::Strings({2}, {with_zero, "é"});
  const Value one = Value::Copy<float>({1}, {1});
  const Value items = Value::Sequence({one, Value::Copy<float>({2}, {2, 3})});
  const std::vector<Value> outputs = context.Run({text, items, Value::None()});
  EXPECT_EQ(outputs[0].string(0), with_zero);
  EXPECT_EQ(outputs[1].items().at(1).ToVector<float>(), Floats({2, 3}));
  EXPECT_FALSE(*outputs[2].data<bool>());
  EXPECT_TRUE(*context.Run({text, items, one})[2].data<bool>());
}

TEST_F(Api, FeedsDeviceOutputsBackAndReports) {
  Context context(Load("add.onnx"));
  Value state = context.ToDevice(Row());
  onnxcl_run_report report = {};
  for (int i = 0; i < 3; ++i) state = context.Run({state}, {{1}, &report})[0];
  EXPECT_TRUE(state.on_device());
  EXPECT_EQ(context.ToHost(state).ToVector<float>(), Floats({31, 62, 93, 124}));
  EXPECT_EQ(report.launches, 1);
  EXPECT_EQ(report.host_nodes, 0);
}

TEST_F(Api, UsesTheApplicationsContextAndBuffer) {
  const Value foreign = Context(Load("add.onnx")).ToDevice(Row());
  void* memory = onnxcl_tensor_cl_mem(foreign.get());
  Options options;
  options.Set("cache_dir", "");
  Context elsewhere(Model::FromFile(MODELS "add.onnx", options));
  EXPECT_EQ(StatusOf([&] { elsewhere.Run({foreign}); }), ONNXCL_INVALID_ARGUMENT);

  options.SetClContext(onnxcl_device_cl_context(device_->get()),
                       onnxcl_device_cl_device_id(device_->get()));
  const Model model = Model::FromFile(MODELS "add.onnx", options);
  const Value input = Value::WrapClMem(model.device(), ONNXCL_FLOAT32, {1, 4}, memory);
  EXPECT_EQ(Context(model).Run({input})[0].ToVector<float>(), Floats({11, 22, 33, 44}));
  EXPECT_NE(StatusOf([&] { Value::WrapClMem(model.device(), ONNXCL_FLOAT32, {1 << 28}, memory); }),
            ONNXCL_OK);
}

TEST_F(Api, ThreadsShareAModel) {
  const Model model = Load("add.onnx");
  const auto work = [&](float base) {
    Context context(model);
    for (int i = 0; i < 50; ++i) {
      const Value y = context.Run({Value::Copy({1, 4}, Floats(4, base + i))})[0];
      EXPECT_EQ(y.data<float>()[3], base + i + 40);
    }
  };
  auto other = std::async(std::launch::async, work, 1000);
  work(0);
  other.get();
}

TEST_F(Api, CancelStopsARunAndLeavesTheContextUsable) {
  Context context(Load("loop.onnx"));
  const auto loop = [&](int64_t trips) {
    return context.Run({Value::Copy<int64_t>({}, {trips}), Row()})[0];
  };
  auto status = std::async(std::launch::async, [&] { return StatusOf([&] { loop(50'000'000); }); });
  while (status.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    context.Cancel();
  }
  EXPECT_EQ(status.get(), ONNXCL_CANCELLED);
  EXPECT_EQ(loop(2).data<float>()[0], 21);
}

TEST_F(Api, RefusesBadArguments) {
  Context context(Load("add.onnx"));
  const std::vector<std::function<void()>> misuses = {
      [] { Options().Set("precison", "fp16"); },
      [] { Options().Set("precision", "fp8"); },
      [] { Options().Set("flush_interval", "-1"); },
      [] {
        Value::Copy<float>({3}, {1, 2});
      },
      [] {
        Value::Copy<float>({-1, -2}, {1, 2});
      },
      [] { Value::Copy(99, {}, "x", 1); },
      [] { Value::Copy(ONNXCL_INT8, {}, nullptr, 1); },
      [] { Value::Strings({2}, {"one"}); },
      [] { Value::Sequence({Value::None()}); },
      [] { Row().data<int32_t>(); },
      [] { Model::FromDescriptor(-1, 0, -1); },
      [&] { context.Run({}); },
      [&] {
        context.Run({Value::Copy<float>({1, 1}, {1})});
      },
      [&] { context.Run({Value(nullptr)}); },
      [] { ThrowIfFailed(onnxcl_context_run(nullptr, nullptr, 0, nullptr, 0, nullptr)); },
  };
  for (size_t i = 0; i < misuses.size(); ++i) {
    EXPECT_EQ(StatusOf(misuses[i]), ONNXCL_INVALID_ARGUMENT) << "misuse " << i;
  }
}

}  // namespace
}  // namespace onnxcl
