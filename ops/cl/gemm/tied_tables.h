#pragma once

#include <cstddef>
#include <map>
#include <set>

#include "ops/cl/emit_context.h"

namespace onnxcl::ops {

// Holds a table of embeddings once where it is also a product's weights. If those are
// block-quantized, lookups read the product's packed copy. Otherwise the product reads the table.
class TiedTables {
 public:
  // Call for every node before any is emitted.
  void Note(const ir::Node& node);
  // False, with nothing emitted, unless the site must read such a table in another way.
  bool TryEmit(const EmitContext& context, const Site& site) const;

 private:
  bool TryEmitLookup(const EmitContext& context, const Site& site) const;
  bool TryEmitProduct(const EmitContext& context, const Site& site) const;
  // The block-quantized product that has this table as its weights, or null.
  const ir::Node* ProductOf(const ir::Node& table) const;

  // Both by the table's data.
  std::map<const std::byte*, const ir::Node*> products_;
  std::set<const std::byte*> looked_up_;
};

}  // namespace onnxcl::ops
