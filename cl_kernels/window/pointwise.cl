// A sliding window and the 1x1 convolution that reads it, with nothing between them in global
// memory. A work-group owns row_blocks * M0 pixels and all their columns, so no value is computed
// twice. For each chunk of channels, its work-items first fill a tile in local memory with the
// window's results. Each then multiplies M0 of the tile's rows into four columns of sums.
//
//                              chunk steps          4 columns     A step is 16 bytes of channels.
//      window              +---+---+---+---+         +---+        `slices` work-items take turns
//   (PIXELS x WIDTH  --->  |   |   |   |   |  times  | b |        over the steps, and add their
//    at a time)            +---+---+---+---+         +---+        sums at the end.
//                           one row a pixel
//
// Work-items are ordered by column block, then row block, then slice. Any left over only fill.
//
// Defines:   M0, TILE_STEPS, SLICED, TOTAL, TERMS, FACTORS (as below), STORED, HAS_WEIGHT_ZERO;
//            with bytes those of include/add_dot.cl, whose a is the weights and b the tile
// Arguments: rows, columns, steps, chunk, chunk_vectors/, column_blocks/, row_blocks/, slices
// Hooks:     finish(image, d, h, w, channel): the window's epilogue; store(row, column);
//            load_words(i): four words of [steps, 4, column_blocks, 4]; with HAS_WEIGHT_ZERO
//            load_weight_zero(column)
// Also:      those of include/window_block.cl

#include "include/window_block.cl"

#define FLOATS 0
#define WIDENED_HALVES 1
#define HALVES 2
#define BYTES 3

#define EACH_ROW UNROLL for (int i = 0; i < M0; ++i)
#define STEP_CHANNELS (16 / (int)sizeof(STORED))

// multiply_word adds the products of one word of a pixel's channels with those of four columns.
#if FACTORS == FLOATS
#define TO_STORED(x) (x)
INLINE void multiply_word(uint a, uint4 b, float4* terms) { *terms += as_float(a) * as_float4(b); }
#elif FACTORS == BYTES
#include "include/add_dot.cl"
#define TO_STORED(x) (JOIN(as_, STORED_V)(x) ^ (STORED_V)(FLIPS_B ? 0x80 : 0))
#define DOT_WORDS(b, a, sum) add_dot(JOIN(as_, LeftQuad)(b), JOIN(as_, RightQuad)(a), sum)
INLINE void multiply_word(uint a, uint4 b, int4* terms) {
  *terms = (int4)(DOT_WORDS(b.x, a, (*terms).x), DOT_WORDS(b.y, a, (*terms).y),
                  DOT_WORDS(b.z, a, (*terms).z), DOT_WORDS(b.w, a, (*terms).w));
}
#else
#define TO_STORED(x) JOIN(to_half, WIDTH)(x)
#if FACTORS == HALVES
#define DECODED(width, words) as_half##width(words)
#else
#define DECODED(width, words) from_half##width(as_ushort##width(words))
#endif
INLINE void multiply_word(uint a, uint4 b, TERMS_V* terms) {
  const JOIN(TERMS, 2) pair = DECODED(2, a);
  *terms += pair.x * DECODED(4, b.xy);
  *terms += pair.y * DECODED(4, b.zw);
}
#endif

// Pixels past the last repeat it, and channels past the last are 0.
INLINE void fill_tile(PARAMETERS, __local uint4* tile, int first_row, int first_step) {
  const int tasks = row_blocks * (M0 / PIXELS) * chunk_vectors;
  NO_UNROLL for (int task = get_local_id(0); task < tasks; task += GROUP_SIZE) {
    int block = task;
    TAKE_DIGIT(vector, block, chunk_vectors);
    const int channel = first_step * STEP_CHANNELS + vector * WIDTH;
    int image = min(first_row + block * PIXELS, rows - PIXELS);
    TAKE_DIGIT(ow, image, out_w);
    TAKE_DIGIT(oh, image, out_h);
#if HAS_DEPTH
    TAKE_DIGIT(od, image, out_d);
#else
    const int od = 0;
#endif
#define STAGED(p) ((__local STORED_V*)(tile + (block * PIXELS + p) * (chunk | 1)))[vector]
#define STAGE(p) STAGED(p) = TO_STORED(finish(image, od, oh, ow + p, channel, sums[p], WIDTH, 0))
#define STAGE_ZEROS(p) STAGED(p) = 0
    if (channel < channels) {
      SUM_V sums[PIXELS];
      combine_window(ARGUMENTS, image, od, oh, ow, channel, sums);
      REPEAT(PIXELS, STAGE);
    } else {
      REPEAT(PIXELS, STAGE_ZEROS);
    }
  }
}

INLINE void multiply_step(PARAMETERS, __local const uint4* tile, int at, int step, int column_block,
                          TERMS_V* terms, int* row_sums) {
  uint4 a[M0];
  EACH_ROW a[i] = tile[(uint)(at + i * (row_blocks * (chunk | 1)))];
  const int first_word = (step * 4 * column_blocks + column_block) * 4;
#define MULTIPLY_WORD(word)                                                  \
  {                                                                          \
    const uint4 b = load_words(first_word + word * 4 * column_blocks, 4, 0); \
    EACH_ROW multiply_word(a[i].s##word, b, &terms[i]);                      \
    ADD_TO_ROW_SUMS(s##word);                                                \
  }
#if HAS_WEIGHT_ZERO
#define ADD_TO_ROW_SUMS(word) EACH_ROW row_sums[i] = DOT_WORDS((uchar4)1, a[i].word, row_sums[i])
#else
#define ADD_TO_ROW_SUMS(word)
#endif
  MULTIPLY_WORD(0) MULTIPLY_WORD(1) MULTIPLY_WORD(2) MULTIPLY_WORD(3)
}

KERNEL {
  BIND_ARGUMENTS;
  __local uint4 tile[TILE_STEPS];
  int slice = get_local_id(0);
  TAKE_DIGIT(column_block, slice, column_blocks);
  TAKE_DIGIT(row_block, slice, row_blocks);
  const int first_row = get_group_id(0) * row_blocks * M0;
  const int column = column_block * 4;

  TOTAL_V totals[M0];
  int row_sums[M0];
  EACH_ROW totals[i] = 0;
  EACH_ROW row_sums[i] = 0;
  NO_UNROLL for (int first_step = 0; first_step < steps; first_step += chunk) {
    fill_tile(ARGUMENTS, tile, first_row, first_step);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int line = row_block * (chunk | 1);
    const int end = slice < slices ? min(chunk, steps - first_step) : 0;
#if FACTORS == HALVES
    // Four steps are the most that may be added up in half.
    NO_UNROLL for (int step = slice; step < end;) {
      TERMS_V terms[M0];
      EACH_ROW terms[i] = 0;
      const int stop = min(end, step + 4 * slices);
      NO_UNROLL for (; step < stop; step += slices) {
        multiply_step(ARGUMENTS, tile, line + step, first_step + step, column_block, terms,
                      row_sums);
      }
      EACH_ROW totals[i] += convert_float4(terms[i]);
    }
#else
    NO_UNROLL for (int step = slice; step < end; step += slices) {
      multiply_step(ARGUMENTS, tile, line + step, first_step + step, column_block, totals,
                    row_sums);
    }
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
  }
#if HAS_WEIGHT_ZERO
  EACH_ROW totals[i] -= row_sums[i] * load_weight_zero(column, columns - column, 0);
#endif

#if SLICED
  EACH_ROW tile[i * GROUP_SIZE + get_local_id(0)] = as_uint4(totals[i]);
  barrier(CLK_LOCAL_MEM_FENCE);
  NO_UNROLL for (int i = slice; i < (slice < slices ? M0 : 0); i += slices) {
    __local const uint4* parts = tile + i * GROUP_SIZE + row_block * column_blocks + column_block;
    TOTAL_V total = 0;
    NO_UNROLL for (int part = 0; part < slices; ++part) {
      total += JOIN(as_, TOTAL_V)(parts[part * row_blocks * column_blocks]);
    }
    const int row = first_row + i * row_blocks + row_block;
    if (row < rows) store(row, column, total, columns - column);
  }
#else
#define ROW(i) (first_row + i * row_blocks + row_block)
#define STORE(i) \
  if (slice == 0 && ROW(i) < rows) store(ROW(i), column, totals[i], columns - column)
  REPEAT(M0, STORE);
#endif
}
