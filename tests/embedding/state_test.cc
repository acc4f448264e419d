// State through the C++ header, and so through the C API. The Python tests cover caches.

#include <gtest/gtest.h>

#include "onnxcl/onnxcl.hpp"

namespace onnxcl {
namespace {

using Floats = std::vector<float>;

TEST(State, CarriesAnOutputToTheNextRun) {
  const Model model = Model::FromFile(MODELS "add.onnx", Options().Set("cache_dir", ""));
  EXPECT_THROW(State{model}, Error);
  State state(model, {{"x", "y"}});
  EXPECT_EQ(state.value(0).kind(), ONNXCL_VALUE_NONE);
  Context context(model);
  const auto held = [&](const State& own) {
    return context.ToHost(own.value(0)).ToVector<float>();
  };
  RunOptions options;
  options.state = &state;
  EXPECT_TRUE(context.Run({Value::Copy<float>({1, 4}, {1, 2, 3, 4})}, options).empty());
  const State copy = state;
  context.Run({}, options);
  EXPECT_EQ(held(state), Floats({21, 42, 63, 84}));
  EXPECT_EQ(held(copy), Floats({11, 22, 33, 44}));

  EXPECT_THROW(context.Run({Value::Copy<float>({1}, {1})}, options), Error);
  EXPECT_THROW(state.Truncate(0), Error);
  EXPECT_EQ(held(state), Floats({21, 42, 63, 84}));
  state.Reset();
  // Nothing tells how many rows it has.
  EXPECT_THROW(context.Run({}, options), Error);
}

}  // namespace
}  // namespace onnxcl
