#pragma once

#include "frontend/lower/op_table.h"

// Each function is the row list of the file of its name, here or in host_ops.
namespace onnxcl::frontend {

OpRows ElementwiseOps();
OpRows ActivationOps();
OpRows CastOps();
OpRows GeneratorOps();  // Shape, Size, ConstantOfShape, Range, EyeLike, OneHot, Trilu.
OpRows ViewOps();       // Also DepthToSpace, SpaceToDepth, Expand, Tile.
OpRows SlicingOps();    // Concat, Split, Slice, Pad, CenterCropPad.
OpRows GatherOps();     // Also ReverseSequence.
OpRows ConvOps();       // Conv, ConvTranspose.
OpRows PoolOps();       // Max, average and Lp pools, LRN.
OpRows MatMulOps();
OpRows ReductionOps();  // Also ArgMax, ArgMin and the Softmax family.
OpRows NormOps();
OpRows AttentionOps();  // Attention, FlexAttention, RotaryEmbedding.
OpRows GroupQueryAttentionOps();
OpRows MicrosoftAttentionOps();
OpRows HybridOps();
OpRows ExpertOps();
OpRows PackingOps();
OpRows GgufOps();
OpRows SequenceOps();  // Also optionals and control flow.

OpRows ResizeOps();
OpRows SamplingOps();  // GridSample, AffineGrid, RoiAlign, MaxRoiPool, DeformConv, Col2Im.
OpRows RecurrentOps();
OpRows SignalOps();
OpRows EinsumOps();
OpRows ScatterOps();   // Also MaxUnpool, TensorScatter.
OpRows OrderingOps();  // TopK, CumSum, CumProd, NonZero, Compress.
OpRows LossOps();      // Also the training optimisers.
OpRows RandomOps();    // Also Dropout.
OpRows QuantizedOps();
OpRows StringOps();  // Also the host row of Cast.
OpRows HostOps();
OpRows MlOps();

}  // namespace onnxcl::frontend
