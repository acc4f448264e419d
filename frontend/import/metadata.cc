#include "frontend/import/metadata.h"

namespace onnxcl::frontend {

ModelMetadata ReadMetadata(const pb::ModelProto& model) {
  ModelMetadata metadata{.producer_name = model.producer_name(),
                         .producer_version = model.producer_version(),
                         .domain = model.domain(),
                         .description = model.doc_string(),
                         .graph_name = model.graph().name(),
                         .graph_description = model.graph().doc_string(),
                         .version = model.model_version()};
  for (const auto& entry : model.metadata_props()) metadata.properties[entry.key()] = entry.value();
  return metadata;
}

}  // namespace onnxcl::frontend
