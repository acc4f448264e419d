// Queues, destinations, frames, preparing and the reference, through the C++ header.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <future>
#include <numeric>

#include "onnxcl/onnxcl.hpp"

namespace onnxcl {
namespace {

using Floats = std::vector<float>;

// The application's own way to OpenCL.
#define OPENCL(name) \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))

template <typename Body>
std::string FailureOf(Body body) {
  try {
    body();
    return "none";
  } catch (const Error& error) {
    return error.what();
  }
}

#define EXPECT_FAILURE(statement, text) \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, FailureOf([&] { statement; }))

// Eight rows fill the alignment, so kernels can write them straight into any buffer.
Floats Ramp(float added = 0) {
  Floats values(32);
  std::iota(values.begin(), values.end(), 0.0F);
  for (size_t i = 0; i < values.size(); ++i) values[i] += added * static_cast<float>(i % 4 + 1);
  return values;
}

Value Rows() { return Value::Copy({8, 4}, Ramp()); }

class Queues : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    device_ = std::make_unique<Device>(Options().Set("cache_dir", ""));
  }
  static void TearDownTestSuite() { device_.reset(); }

  static Model Load(const std::string& name, const Device& device = *device_) {
    return Model::FromFile(MODELS + name + ".onnx", Options().SetDevice(device.get()));
  }

  static inline std::unique_ptr<Device> device_;
  Queue queue_{*device_};
  Context add_{Load("add"), queue_};
};

TEST_F(Queues, ModelsChainIntoTheCallersMemoryWithOneWait) {
  Context second(Load("add"), queue_);
  Floats result(32);
  RunOptions into;
  into.destinations.emplace(0, Value::Wrap({8, 4}, result.data(), result.size()));
  const Value rows = Rows();
  onnxcl_queue_statistics before = {};
  for (int round = 0; round < 3; ++round) {
    before = queue_.statistics();
    second.Enqueue(add_.Enqueue({rows}), into);
    queue_.Wait();
  }
  EXPECT_EQ(result, Ramp(20));
  EXPECT_EQ(queue_.statistics().waits - before.waits, 1);
  EXPECT_EQ(queue_.statistics().copies - before.copies, 2);
  EXPECT_EQ(queue_.statistics().allocations, before.allocations);
}

TEST_F(Queues, SharedTensorsNeedNoCopy) {
  Value input = Value::Shared(*device_, ONNXCL_FLOAT32, {1, 4});
  const Value output = Value::Shared(*device_, ONNXCL_FLOAT32, {1, 4});
  RunOptions into;
  into.destinations.emplace(0, output);
  add_.Prepare({{"rows=1"}});
  const int64_t copies = queue_.statistics().copies;
  for (const float value : {1.0F, 2.0F}) {
    std::fill_n(input.mutable_data<float>(), 4, value);
    add_.Enqueue({input}, into);
    EXPECT_FAILURE(output.data<float>(), "on the device");
    queue_.Wait();
    EXPECT_EQ(output.ToVector<float>(), Floats({10 + value, 20 + value, 30 + value, 40 + value}));
  }
  EXPECT_EQ(queue_.statistics().copies, copies);
  EXPECT_EQ(Context(Load("add")).Run({output})[0].ToVector<float>(), Floats({22, 42, 62, 82}));
}

TEST_F(Queues, UseTheApplicationsQueueEventsAndBuffers) {
  auto* context = static_cast<cl_context>(onnxcl_device_cl_context(device_->get()));
  auto* id = static_cast<cl_device_id>(onnxcl_device_cl_device_id(device_->get()));
  const auto create_queue = OPENCL(clCreateCommandQueue);
  cl_command_queue own = create_queue(context, id, 0, nullptr);
  cl_command_queue unordered =
      create_queue(context, id, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
  EXPECT_FAILURE(Queue(*device_, unordered), "in order");
  Queue queue(*device_, own);
  Context add(Load("add"), queue);
  add.Prepare({{"rows=1:8"}});
  // One row leaves room in the buffer that is not the runtime's to write.
  for (const int64_t rows : {8, 1}) {
    Floats contents(32, -1);
    cl_mem memory =
        OPENCL(clCreateBuffer)(context, CL_MEM_COPY_HOST_PTR, 128, contents.data(), nullptr);
    RunOptions into;
    into.destinations.emplace(0, Value::WrapClMem(*device_, ONNXCL_FLOAT32, {rows, 4}, memory));
    const Floats ramp = Ramp();
    const int64_t copies = queue.statistics().copies;
    cl_event gate = OPENCL(clCreateUserEvent)(context, nullptr);
    queue.AfterClEvent(gate);
    add.Enqueue({Value::Wrap({rows, 4}, ramp.data(), rows * 4)}, into);
    auto* done = static_cast<cl_event>(queue.Mark());
    cl_int status = CL_COMPLETE;
    OPENCL(clGetEventInfo)
    (done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status), &status, nullptr);
    EXPECT_GT(status, CL_COMPLETE);
    OPENCL(clSetUserEventStatus)(gate, CL_COMPLETE);
    OPENCL(clEnqueueReadBuffer)
    (unordered, memory, CL_TRUE, 0, 128, contents.data(), 1, &done, nullptr);
    Floats expected = Ramp(10);
    std::fill(expected.begin() + rows * 4, expected.end(), -1);
    EXPECT_EQ(contents, expected);
    EXPECT_EQ(queue.statistics().copies - copies, rows == 8 ? 1 : 2);
    queue.Wait();
    for (cl_event event : {gate, done}) OPENCL(clReleaseEvent)(event);
    OPENCL(clReleaseMemObject)(memory);
  }
  for (cl_command_queue made : {own, unordered}) OPENCL(clReleaseCommandQueue)(made);
}

TEST_F(Queues, CallBack) {
  Floats result(32);
  queue_.Read(add_.Enqueue({Rows()})[0], result.data(), 128);
  std::promise<Floats> seen;
  queue_.Notify([&](const std::exception_ptr& failure) {
    failure ? seen.set_exception(failure) : seen.set_value(result);
  });
  EXPECT_EQ(seen.get_future().get(), Ramp(10));
}

TEST_F(Queues, OthersRefuseAResultUntilTheWait) {
  const Value pending = add_.Enqueue({Rows()})[0];
  Context other(Load("add"));
  EXPECT_FAILURE(other.Run({pending}), "wait for it first");
  EXPECT_FAILURE(other.Enqueue({Rows()}), "created on a queue");
  queue_.Wait();
  EXPECT_EQ(other.Run({pending})[0].ToVector<float>(), Ramp(20));
}

TEST_F(Queues, ABadCallLosesNoEarlierWork) {
  Floats result(32);
  const Value first = add_.Enqueue({Rows()})[0];
  queue_.Read(first, result.data(), 128);
  RunOptions into;
  into.destinations.emplace(0, first);
  EXPECT_FAILURE(add_.Enqueue({first}, into), "also an input");
  EXPECT_FAILURE(add_.Enqueue({Value::Copy<float>({1, 4}, {1, 2, 3, 4})}, into), "but its dest");
  EXPECT_FAILURE(add_.Enqueue({Value::Copy<float>({1}, {1})}), "must have shape");
  queue_.Wait();
  EXPECT_EQ(result, Ramp(10));
}

TEST_F(Queues, ABadIndexFailsTheWaitWhateverComesBetween) {
  Context gather(Load("gather"), queue_);
  const auto index = [](int64_t at) { return Value::Copy<int64_t>({1}, {at}); };
  gather.Enqueue({index(4)});
  EXPECT_FAILURE(add_.Enqueue({}), "takes 1 inputs");
  EXPECT_FAILURE(add_.Enqueue({index(0)}), "must be float32");
  EXPECT_FAILURE(queue_.Wait(), "index out of range");

  gather.Enqueue({index(4)});
  std::promise<void> done;
  queue_.Notify([&](const std::exception_ptr& failure) {
    failure ? done.set_exception(failure) : done.set_value();
  });
  EXPECT_FAILURE(done.get_future().get(), "index out of range");
  EXPECT_EQ(gather.Run({index(1)})[0].ToVector<float>(), Floats({20}));
}

TEST_F(Queues, InputsGoByName) {
  const Model model = Load("cache");
  State state(model);
  Context context(model, queue_);
  const Value x = Value::Copy<float>({1, 1, 2}, {1, 2});
  EXPECT_EQ(context.RunNamed({{"x", x}, {"past", x}})[1].ToVector<float>(), Floats({1, 2, 2, 4}));
  EXPECT_FAILURE(context.RunNamed({{"x", x}}), "'past' is missing");
  EXPECT_FAILURE(context.RunNamed({{"y", x}}), "no input 'y'");
  RunOptions with;
  with.state = &state;
  context.EnqueueNamed({{"x", x}}, with);
  EXPECT_EQ(context.RunNamed({{"x", x}}, with)[0].ToVector<float>(), Floats({1, 2, 2, 4}));
}

TEST_F(Queues, PoclsOwnCommandBuffersReplay) {
  const Device device(Options().Set("cache_dir", "").Set("recorded_queues", "true"));
  if (std::string(device.info().extensions).find("cl_khr_command_buffer") == std::string::npos) {
    GTEST_SKIP() << "the driver has none";
  }
  Queue queue(device);
  Context add(Load("add", device), queue);
  for (const float added : {0.0F, 1.0F, 2.0F, 3.0F}) {
    EXPECT_EQ(add.Run({Value::Copy({8, 4}, Ramp(added))})[0].ToVector<float>(), Ramp(10 + added));
  }
  EXPECT_EQ(queue.statistics().replays, 3);
}

TEST_F(Queues, PreparingReportsProgressAndCanBeCancelled) {
  PrepareOptions options = {{"rows=1:100"}};
  options.progress = [](int64_t done, int64_t /*total*/) { return done < 1; };
  EXPECT_FAILURE(add_.Prepare(options), "cancelled");
  options.progress = [&](int64_t /*done*/, int64_t /*total*/) { return add_.Cancel(), true; };
  EXPECT_FAILURE(add_.Prepare(options), "cancelled");
  std::vector<int64_t> left;
  options.progress = [&](int64_t done, int64_t total) {
    return left.push_back(total - done), true;
  };
  EXPECT_EQ(add_.Prepare(options).sizes_tried, 100);
  EXPECT_EQ(left, std::vector<int64_t>({5, 4, 3, 2, 1, 0}));
}

TEST_F(Queues, BadFramesAreRefused) {
  const std::vector<uint8_t> bytes(6 * 4 * 3 / 2);
  const auto convert = [&](const auto& change) {
    Frame frame;
    frame.format = ONNXCL_FORMAT_NV21;
    frame.width = 6;
    frame.height = 4;
    frame.planes[0].data = bytes.data();
    frame.planes[0].size = bytes.size();
    Conversion conversion(2, 2);
    change(frame, conversion);
    queue_.Convert(frame, conversion);
    queue_.Wait();
  };
  convert([](Frame&, Conversion&) {});
  EXPECT_FAILURE(convert([](Frame& f, Conversion&) { --f.planes[0].size; }), "needs 36 bytes");
  EXPECT_FAILURE(convert([](Frame& f, Conversion&) { f.planes[0].row_stride = 5; }), "overlap");
  EXPECT_FAILURE(convert([](Frame& f, Conversion&) { f.planes[1].offset = -1; }), "offset");
  EXPECT_FAILURE(convert([](Frame& f, Conversion&) { f.planes[0] = {}; }), "but has 0");
  EXPECT_FAILURE(convert([](Frame& f, Conversion&) { f.rotation = 45; }), "multiple of 90");
  EXPECT_FAILURE(convert([](Frame& f, Conversion&) { f.format = 9; }), "not a format");
  EXPECT_FAILURE(convert([](Frame& f, Conversion&) { f.hardware_buffer = &f; }), "Android 10");
  EXPECT_FAILURE(convert([](Frame&, Conversion& c) { c.width = 0; }), "each side");
  EXPECT_FAILURE(convert([](Frame&, Conversion& c) { c.region = {1, 0, 6, 4}; }), "not within");
  EXPECT_FAILURE(convert([](Frame&, Conversion& c) { c.dtype = ONNXCL_INT64; }), "not int64");
}

TEST_F(Queues, TheReferenceTakesTheSameCalls) {
  const Device device(Options().Set("device", "reference"));
  EXPECT_EQ(device.info().type, ONNXCL_DEVICE_REFERENCE);
  Queue queue(device);
  Context add(Load("add", device), queue);
  EXPECT_EQ(add.Prepare({{"rows=2:8"}}).graphs_compiled, 1);
  RunOptions into;
  into.destinations.emplace(0, Value::Shared(device, ONNXCL_FLOAT32, {8, 4}));
  const Value result = add.Enqueue(add.Enqueue({Rows()}), into)[0];
  queue.Wait();
  EXPECT_EQ(result.ToVector<float>(), Ramp(20));
  EXPECT_FAILURE(queue.Mark(), "no OpenCL");
  EXPECT_FAILURE(add.Run(add_.Enqueue({Rows()})), "another OpenCL context");
  EXPECT_FAILURE(Context(Load("add"), queue), "another device's");
}

}  // namespace
}  // namespace onnxcl
