// Prints the op table as tab-separated lines, from which docs/operators.md is made.

#include <iostream>

#include "frontend/onnx_data.h"

int main() {
  for (const auto& op : onnxcl::frontend::SupportedOperators()) {
    std::cout << op.domain << '\t' << op.name << '\t' << op.first_opset << '\t' << op.last_opset
              << '\t' << op.runs_on << '\n';
  }
}
