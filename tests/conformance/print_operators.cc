// Prints the op table as tab-separated lines: for docs/operators.md, or with any argument its rows.

#include <iostream>

#include "frontend/lower/op_table.h"
#include "frontend/onnx_data.h"

int main(int argument_count, char** /*arguments*/) {
  using namespace onnxcl::frontend;
  if (argument_count > 1) {
    for (const OpRow& row : AllOps()) {
      std::cout << row.domain << '\t' << row.name << '\t' << row.attributes << '\t' << row.since
                << '\t' << (row.until != 0 ? row.until : NewestOpset(row.domain)) << '\t'
                << row.input_count << '\t' << row.output_count << '\n';
    }
    return 0;
  }
  for (const SupportedOperator& op : SupportedOperators()) {
    std::cout << op.domain << '\t' << op.name << '\t' << op.first_opset << '\t' << op.last_opset
              << '\t' << op.runs_on << '\n';
  }
}
