#include "runtime/frames/converter.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <string>

#include "cl_kernels/templates.h"
#include "runtime/base/error.h"
#include "runtime/cl/arguments.h"
#include "runtime/cl/probe.h"
#include "runtime/cl/program_cache.h"

namespace onnxcl::frames {
namespace {

constexpr int64_t kGroupSize = 64;

struct PlacedChannel {
  cl_mem memory;
  Sampling::Ints at;
};

// Host channels that interleave go up together, and gaps between planes do not go at all.
std::array<PlacedChannel, 3> Upload(executor::Stream& stream, const Channels& channels) {
  const auto address = [](const Channel& channel, int64_t offset) {
    return reinterpret_cast<intptr_t>(channel.memory.data()) + offset;
  };
  std::array<PlacedChannel, 3> placed;
  std::map<std::pair<intptr_t, intptr_t>, cl_mem> uploaded;
  for (size_t i = 0; i < channels.size(); ++i) {
    const Channel& channel = channels[i];
    int64_t offset = channel.begin;
    if (channel.memory.on_device()) {
      placed[i].memory = stream.Hold(channel.memory)->handle();
    } else {
      const intptr_t first = address(channel, channel.begin);
      const intptr_t last = address(channel, channel.end);
      std::pair range(first, last);
      for (const Channel& other : channels) {
        const std::pair own(address(other, other.begin), address(other, other.end));
        if (other.memory.on_device() || own.first > last || own.second < first) continue;
        range = {std::min(range.first, own.first), std::max(range.second, own.second)};
      }
      offset = first - range.first;
      cl_mem& memory = uploaded[range];
      if (memory == nullptr) {
        const Tensor bytes = Tensor::Borrow(DType::kUInt8, {range.second - range.first},
                                            channel.memory.data() + channel.begin - offset,
                                            std::make_shared<Tensor>(channel.memory));
        memory = stream.Upload(bytes)->handle();
      }
      placed[i].memory = memory;
    }
    placed[i].at = {static_cast<int32_t>(offset), static_cast<int32_t>(channel.row_stride),
                    static_cast<int32_t>(channel.pixel_stride), channel.shift};
  }
  return placed;
}

}  // namespace

void Converter::Prepare() {
  if (is_prepared_) return;
  const ocl::ProgramSource source = {
      .kernel_name = "convert_frame",
      .text = std::string(KernelTemplate("standalone/convert_frame.cl"))};
  const ocl::Program& program = device_.programs().Get(source);
  group_size_ =
      std::min({kGroupSize, program.max_work_group_size(), device_.info().max_work_item_sizes[0]});
  kernel_ = program.NewKernel();
  if (!ocl::PassesProbe(device_, "frames", source, [this] { return AgreesWithHost(); })) {
    Fail(ErrorKind::kDevice, "on ", device_.info().name, " with driver ",
         device_.info().driver_version, ", kernel convert_frame gives a wrong answer");
  }
  is_prepared_ = true;
}

bool Converter::AgreesWithHost() {
  Tensor bytes(DType::kUInt8, {45, 32});
  std::minstd_rand random;
  for (int64_t i = 0; i < bytes.size(); ++i) bytes.SetInt(i, static_cast<uint8_t>(random() >> 8));
  const Frame frame = {.format = PixelFormat::kNv21,
                       .width = 22,
                       .height = 30,
                       .planes = {{{.memory = bytes, .row_stride = 32}}},
                       .rotation = 90};
  const Channels channels = ChannelsOf(frame);
  executor::Stream stream(device_);
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kUInt8, DType::kInt8}) {
    const Sampling sampling(frame, {.width = 13,
                                    .height = 14,
                                    .dtype = dtype,
                                    .channels_last = !IsFloat(dtype),
                                    .colors = dtype == DType::kInt8 ? Colors::kGray : Colors::kRgb,
                                    .fit = Fit::kLetterbox,
                                    .antialias = dtype == DType::kFloat16,
                                    .mean = {40, 20, 10},
                                    .padding = 114});
    const Tensor result =
        stream.Download(*stream.Hold(Launch(stream, channels, sampling)), dtype, sampling.extents);
    stream.Wait();
    const Tensor expected = frames::ConvertOnHost(channels, sampling);
    for (int64_t i = 0; i < result.size(); ++i) {
      if (!(std::abs(result.GetDouble(i) - expected.GetDouble(i)) <= 1)) return false;
    }
  }
  return true;
}

Tensor Converter::Convert(const Frame& given, const Conversion& conversion) {
  Prepare();
  stream_.MakeRoom();
  const Frame frame = given.hardware_buffer != nullptr ? importer_.Resolve(given) : given;
  return Launch(stream_, ChannelsOf(frame), Sampling(frame, conversion));
}

Tensor Converter::Launch(executor::Stream& stream, const Channels& channels,
                         const Sampling& sampling) {
  const auto [a, b, c] = Upload(stream, channels);
  const std::shared_ptr<ocl::Buffer> out =
      stream.NewBuffer(ByteSize(sampling.dtype, ElementCount(sampling.extents)));
  ocl::SetArguments(kernel_.get(), out->handle(), a.memory, b.memory, c.memory, a.at, b.at, c.at,
                    sampling.source, sampling.turn, sampling.target, sampling.image, sampling.walk,
                    sampling.zoom, sampling.to_color[0], sampling.to_color[1], sampling.to_color[2],
                    sampling.gain, sampling.bias);
  const size_t groups = (sampling.image[0] + group_size_ - 1) / group_size_;
  stream.queue().Launch(kernel_.get(),
                        {groups * group_size_, static_cast<size_t>(sampling.image[1]), 1},
                        {group_size_, 1, 1});
  return Tensor::OnDevice(sampling.dtype, sampling.extents, out);
}

Tensor ConvertOnHost(const Frame& given, const Conversion& conversion) {
  const Frame frame = given.hardware_buffer != nullptr ? Locked(given) : given;
  const Channels channels = ChannelsOf(frame);
  for (const Channel& channel : channels) {
    if (!channel.memory.on_device()) continue;
    Fail(ErrorKind::kInvalidInput, "the frame is on a device, but the queue is the host's");
  }
  return ConvertOnHost(channels, Sampling(frame, conversion));
}

}  // namespace onnxcl::frames
