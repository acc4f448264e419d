// Block-quantized weights in gemm/tiled.cl. The right tile is cut into patches of 4 columns by 8
// channels. A work-item copies a patch's levels, scales and zeros into the first of the patch's own
// chunks, and expands them in place once they have arrived, which needs no barrier.
//
//   arriving:  | levels | (more levels) | scales | zeros |
//   expanded:  a chunk for each column of halves, two for each of floats, or with FORM_FMA one for
//              each channel
//
// Defines:   BLOCK_STEPS (patches along a block)
// Arguments: words, scales, column_words, blocks; with HAS_ZEROS zeros
// Also:      those of include/gemm/levels.cl

#include "include/gemm/levels.cl"
#include "intrinsics/half_weights.cl"

#define PATCH_WORDS (BITS / 4)
#define DEPTH_PATCHES (CHUNKS * PER_CHUNK / 8)
#define PATCHES (TILE_N / 4 * DEPTH_PATCHES)
#define CHUNK_SCALES (16 / (int)sizeof(SCALE))
#define FOR_OWN_PATCHES                                                   \
  UNROLL for (uint patch = THREAD, pass = 0; pass * GROUP_SIZE < PATCHES; \
              patch += GROUP_SIZE, ++pass) if (PATCHES % GROUP_SIZE == 0 || patch < PATCHES)

// Neighbouring work-items keep to different banks.
#if FORM == FORM_FMA
#define PATCH_COLUMN (patch % (TILE_N / 4) * 4)
#define PATCH_DEPTH (patch / (TILE_N / 4))
#define PATCH_CHUNK(i) ((PATCH_DEPTH * 8 + (i)) * (TILE_N / 4) + PATCH_COLUMN / 4)
#else
#define PATCH_COLUMN (patch / DEPTH_PATCHES * 4)
#define PATCH_DEPTH (patch % DEPTH_PATCHES)
#define PATCH_CHUNK(i)                                                                        \
  SWIZZLED(COLUMN_IN_TILE_ROW(PATCH_COLUMN + (i) % 4), PATCH_DEPTH * 8 / PER_CHUNK + (i) / 4, \
           CHUNKS)
#endif

// Patches past the matrix's edges get scales of 0.
INLINE void copy_levels(PARAMETERS, int first_column, int step, __local uint4* tile) {
  FOR_OWN_PATCHES {
    const uint column = first_column + PATCH_COLUMN;
    const uint depth = step * DEPTH_PATCHES + PATCH_DEPTH;
    const bool exists = column < columns && depth * 8 < depth_chunks * PER_CHUNK;
    const int word = (column / PANEL * column_words + depth * PATCH_WORDS) * PANEL + column % PANEL;
    const int block =
        (column / PANEL * blocks + depth / BLOCK_STEPS) * PANEL + (column % PANEL & -CHUNK_SCALES);
    UNROLL for (int i = 0; i < PATCH_WORDS; ++i) {
      COPY_CHUNK(CACHED, tile + PATCH_CHUNK(i), words, word + i * PANEL, exists);
    }
    COPY_CHUNK(CACHED, tile + PATCH_CHUNK(2), scales, block, exists);
#if HAS_ZEROS
    COPY_CHUNK(CACHED, tile + PATCH_CHUNK(3), zeros, ZEROS_ARE_BYTES ? block & -PANEL : block,
               exists);
#endif
  }
}

INLINE JOIN(SCALE, 4) own_scales(__local const uint4* chunk, uint column) {
  const uint4 words = *chunk;
#if SCALES_ARE_HALVES
  return as_ushort4(column % 8 == 0 ? words.lo : words.hi);
#else
  return as_float4(words);
#endif
}

INLINE JOIN(SCALE, 4) own_zeros(__local const uint4* chunk, uint column) {
#if ZEROS_ARE_BYTES
  const uint4 words = *chunk;
  const uint2 pair = column % PANEL < 8 ? words.lo : words.hi;
  const float4 zeros = convert_float4(as_uchar4(column % 8 == 0 ? pair.x : pair.y));
#if SCALES_ARE_HALVES
  return to_half4(zeros);
#else
  return zeros;
#endif
#else
  return own_scales(chunk, column);
#endif
}

INLINE void expand_levels(__local uint4* tile) {
  FOR_OWN_PATCHES {
    uint levels[PATCH_WORDS][4];
    SCALE scales[4];
    SCALE zeros[4];
    UNROLL for (int i = 0; i < PATCH_WORDS; ++i) {
      const uint4 words = tile[PATCH_CHUNK(i)];
      SPREAD4(levels[i], words);
    }
    JOIN(SCALE, 4) four = own_scales(tile + PATCH_CHUNK(2), PATCH_COLUMN);
    SPREAD4(scales, four);
    if (HAS_ZEROS) four = own_zeros(tile + PATCH_CHUNK(3), PATCH_COLUMN);
    SPREAD4(zeros, four);
#define WORD_OF(j, c) levels[(c) / WORD_LEVELS][j]
#define WEIGHT(j, c) weight_of(WORD_OF(j, c), (c) % WORD_LEVELS, scales[j], zeros[j])
#if FORM == FORM_FMA
    UNROLL for (int c = 0; c < 8; ++c) {
      tile[PATCH_CHUNK(c)] =
          as_uint4((float4)(WEIGHT(0, c), WEIGHT(1, c), WEIGHT(2, c), WEIGHT(3, c)));
    }
#elif ELEMENT_BYTES == 4
    UNROLL for (int i = 0; i < 8; ++i) {
      const int j = i % 4;
      const int c = i / 4 * 4;
      tile[PATCH_CHUNK(i)] =
          as_uint4((float4)(WEIGHT(j, c), WEIGHT(j, c + 1), WEIGHT(j, c + 2), WEIGHT(j, c + 3)));
    }
#else
#define PAIR(j, c) half_weights(WORD_OF(j, c), (c) % WORD_LEVELS / 2, scales[j], zeros[j])
    UNROLL for (int j = 0; j < 4; ++j) {
      tile[PATCH_CHUNK(j)] = (uint4)(PAIR(j, 0), PAIR(j, 2), PAIR(j, 4), PAIR(j, 6));
    }
#endif
  }
}
