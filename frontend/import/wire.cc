#include "frontend/import/wire.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <climits>

#include "runtime/base/error.h"

namespace onnxcl::frontend {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr char kDamaged[] = "cannot parse it as an ONNX model: the file is truncated or damaged";
constexpr int kSmallestBorrowedBytes = 1024;

enum class Message { kOther, kModel, kFunction, kGraph, kNode, kAttribute, kTensor };

// The fields through which a model reaches its nodes and tensors.
struct Nesting {
  Message parent;
  int field;
  Message child;
};
constexpr Nesting kNestings[] = {
    {Message::kModel, pb::ModelProto::kGraphFieldNumber, Message::kGraph},
    {Message::kModel, pb::ModelProto::kFunctionsFieldNumber, Message::kFunction},
    {Message::kFunction, pb::FunctionProto::kNodeFieldNumber, Message::kNode},
    {Message::kGraph, pb::GraphProto::kNodeFieldNumber, Message::kNode},
    {Message::kGraph, pb::GraphProto::kInitializerFieldNumber, Message::kTensor},
    {Message::kNode, pb::NodeProto::kAttributeFieldNumber, Message::kAttribute},
    {Message::kAttribute, pb::AttributeProto::kTFieldNumber, Message::kTensor},
    {Message::kAttribute, pb::AttributeProto::kGFieldNumber, Message::kGraph},
};

Message ChildOf(Message parent, int field) {
  for (const Nesting& nesting : kNestings) {
    if (nesting.parent == parent && nesting.field == field) return nesting.child;
  }
  return Message::kOther;
}

void AppendVarint(std::string& out, uint64_t value) {
  uint8_t buffer[10];
  out.append(buffer, CodedOutputStream::WriteVarint64ToArray(value, buffer));
}

void AppendField(std::string& out, int field, const std::string& content) {
  AppendVarint(out, WireFormatLite::MakeTag(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED));
  AppendVarint(out, content.size());
  out += content;
}

// Copies the wire format, leaving the weights out.
class WeightStripper {
 public:
  WeightStripper(const Bytes& bytes, const Limits& limits)
      : data_(reinterpret_cast<const uint8_t*>(bytes.data)), limits_(limits) {}

  std::string Strip(Message message, int offset, int size, int depth) {
    CheckNesting(depth, limits_);
    if (message == Message::kNode) CheckNodeCount(++nodes_, limits_);
    std::string out;
    CodedInputStream stream(data_ + offset, size);
    while (stream.CurrentPosition() < size) {
      const int start = stream.CurrentPosition();
      const uint32_t tag = stream.ReadTag();
      const int field = WireFormatLite::GetTagFieldNumber(tag);
      if (WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
        int length = 0;
        ONNXCL_REQUIRE(stream.ReadVarintSizeAsInt(&length) && stream.Skip(length), kDamaged);
        const int content = offset + stream.CurrentPosition() - length;
        if (AppendRewritten(out, message, field, content, length, depth)) continue;
      } else {
        ONNXCL_REQUIRE(WireFormatLite::SkipField(&stream, tag), kDamaged);
      }
      out.append(reinterpret_cast<const char*>(data_ + offset + start),
                 stream.CurrentPosition() - start);
    }
    return out;
  }

 private:
  // False if the field stays as it is.
  bool AppendRewritten(std::string& out, Message parent, int field, int offset, int size,
                       int depth) {
    if (const Message child = ChildOf(parent, field); child != Message::kOther) {
      const bool nests = parent == Message::kAttribute && child == Message::kGraph;
      AppendField(out, field, Strip(child, offset, size, nests ? depth + 1 : depth));
      return true;
    }
    if (parent != Message::kTensor) return false;
    ONNXCL_SUPPORTED(field != pb::TensorProto::kSegmentFieldNumber,
                     "tensors stored in segments are not supported");
    if (field != pb::TensorProto::kRawDataFieldNumber || size < kSmallestBorrowedBytes) {
      return false;
    }
    pb::TensorProto::Segment place;
    place.set_begin(offset);
    place.set_end(offset + size);
    AppendField(out, pb::TensorProto::kSegmentFieldNumber, place.SerializeAsString());
    return true;
  }

  const uint8_t* data_;
  const Limits& limits_;
  int64_t nodes_ = 0;
};

}  // namespace

void CheckNesting(int depth, const Limits& limits) {
  if (depth <= limits.max_nesting) return;
  Fail(ErrorKind::kLimit, "graphs or functions are nested deeper than the limit of ",
       limits.max_nesting);
}

void CheckNodeCount(int64_t count, const Limits& limits) {
  if (count <= limits.max_nodes) return;
  Fail(ErrorKind::kLimit, "the model has more nodes than the limit of ", limits.max_nodes);
}

void ParseModel(const Bytes& bytes, const Limits& limits, pb::ModelProto& model) {
  ONNXCL_REQUIRE(bytes.size <= INT_MAX,
                 "an ONNX file cannot exceed 2 GiB: save its weights as external data");
  const std::string stripped =
      WeightStripper(bytes, limits).Strip(Message::kModel, 0, static_cast<int>(bytes.size), 0);
  CodedInputStream stream(reinterpret_cast<const uint8_t*>(stripped.data()),
                          static_cast<int>(stripped.size()));
  // A nested graph is three messages deep, and its types a few more.
  stream.SetRecursionLimit(3 * std::min(limits.max_nesting, INT_MAX / 4) + 16);
  ONNXCL_REQUIRE(model.ParseFromCodedStream(&stream), kDamaged);
  ONNXCL_REQUIRE(model.has_graph(), "this is not an ONNX model: it has no graph");
}

}  // namespace onnxcl::frontend
