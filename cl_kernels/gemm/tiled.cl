// A matrix product through a pipeline of local-memory tiles, for desktop GPUs. A work-group makes
// TILE_M x TILE_N results, CHUNKS 16-byte chunks of K at a step, while later steps' tiles arrive.
// Rows and columns past the edge repeat the last ones, so that most stores need no branches.
//
//   local, a ring of STAGES:  | ready | arriving | ... | vacant |
//   a stage:                  | a: TILE_M rows of CHUNKS | b: TILE_N columns of CHUNKS |
//                             (with FORM_FMA, b is 4 * CHUNKS rows of TILE_N words)
//
// Defines:   B_STORED, STAGES, MULTIPLIES_IN_FLIGHT, TILE_ALIGNMENT, A_CACHE, B_CACHE,
//            HAS_RAGGED_COLUMNS, HAS_PADDING_VALUE, SPLITS_DEPTH, WHOLE_STEPS, HAS_LEVELS,
//            SPLITS_TAIL (the first tiles are not split), UNROLLED_RESULTS (0 stores sums straight
//            from their registers), HOLDS_PIECES (copies pass through registers, into two stages),
//            WIDENS (and halves become floats), PIECE_CHUNKS (filled by one copy: 2 for eight
//            halves, else 1)
// Arguments: b, b_pitch, depth_chunks, split_steps, tap_chunks/, row_tiles/, column_tiles/; with
//            HAS_PADDING_VALUE padding; with SPLITS_DEPTH splits/, counters, partials; with
//            SPLITS_TAIL whole_tiles; with B_IS_TURNED channels
// Hooks:     b_batch
// Also:      those of include/gemm/tile.cl; with HAS_LEVELS those of include/gemm/tile_levels.cl,
//            instead of B_STORED, b, b_pitch and b_batch

#include "include/gemm/tile.cl"

#define ROW_PIECES (CHUNKS / PIECE_CHUNKS)
#define OWN_ROW (THREAD / ROW_PIECES)
#define OWN_CHUNK (THREAD % ROW_PIECES * PIECE_CHUNKS)
#define PASS_CHUNKS (GROUP_SIZE * PIECE_CHUNKS)
#define ROWS_PER_PASS (GROUP_SIZE / ROW_PIECES)
#define A_PASSES (TILE_M / ROWS_PER_PASS)
#define B_PASSES (TILE_N / ROWS_PER_PASS)
#define PIECES (A_PASSES + (HAS_LEVELS ? 0 : B_PASSES))
#define STAGE_CHUNKS ((TILE_M + TILE_N) * CHUNKS)
// The compiler would then work out each address again at every step, unless it is opaque.
#define IS_SHORT_OF_REGISTERS (HOLDS_PIECES || (FORM == FORM_FMA && TILE_M * TILE_N >= 128 * 64))
#define AHEAD (STAGES - 1 - MULTIPLIES_IN_FLIGHT)

#if HAS_LEVELS
#include "include/gemm/tile_levels.cl"
#endif
#if HAS_B_ZERO
#include "include/gemm/tile_row_sums.cl"
#endif
#if UNROLLED_RESULTS
#include "include/gemm/tile_results.cl"
#endif

// Pieces wait in registers while the step before theirs is multiplied.
#if HOLDS_PIECES
#define COPY_PIECE(piece, cache, to, source, offset, valid) \
  from->held[piece] =                                       \
      PIECE_CHUNKS == 2 || !WIDENS                          \
          ? LOAD_CHUNK(source, offset, valid)               \
          : (uint4)((valid) ? *(__global const uint2*)((source) + (offset)) : (uint2)0, 0, 0)
#else
#define COPY_PIECE(piece, cache, to, source, offset, valid) \
  COPY_CHUNK(cache, to, source, offset, valid)
#endif

// What a work-item copies at each step.
typedef struct {
  __global const A_STORED* matrix;
  Row own_rows[A_PASSES];
#if HAS_LEVELS
  int first_column;
#else
  __global const B_STORED* weights;
  int own_columns[B_PASSES];
#endif
  uint padding_word;
#if HOLDS_PIECES
  uint4 held[PIECES];
  uint first_a_chunk;
  uint first_b_chunk;
#endif
} Sources;

INLINE void find_sources(PARAMETERS, Sources* from, int batch, int first_row, int first_column) {
  from->matrix = a + a_batch(batch);
#if HAS_PADDING_VALUE
  from->padding_word = (uchar)*padding * 0x01010101u;
#endif
  // Outside the loop, or NVIDIA's compiler leaves that rolled and `from` in memory.
  const int row = first_row + OWN_ROW;
  UNROLL for (int i = 0; i < A_PASSES; ++i) {
    from->own_rows[i] = locate_row(ARGUMENTS, min(row + i * ROWS_PER_PASS, rows - 1));
    if (IS_SHORT_OF_REGISTERS) from->own_rows[i].OFFSET = opaque(from->own_rows[i].OFFSET);
  }
#if HOLDS_PIECES
  from->first_a_chunk = opaque(SWIZZLED(OWN_ROW, OWN_CHUNK, CHUNKS));
  from->first_b_chunk = opaque(TILE_M * CHUNKS + STAGGERED(THREAD * PIECE_CHUNKS));
#endif
#if HAS_LEVELS
  from->first_column = first_column;
#elif FORM == FORM_FMA
  const int column = first_column + THREAD * PIECE_CHUNKS % (TILE_N / 4) * 4;
  from->weights =
      b + (int)opaque(b_batch(batch) + min(column, (columns - 1) & -(4 * PIECE_CHUNKS)));
#elif B_IS_TURNED
  from->weights = b + b_batch(batch);
  UNROLL for (int i = 0; i < B_PASSES; ++i) {
    const int own = first_column + (i * ROWS_PER_PASS & -64) + OWN_CHUNK * PER_CHUNK;
    from->own_columns[i] = min(own, (columns - 1) & -PER_CHUNK);
  }
#else
  from->weights = b + b_batch(batch);
  const int column = first_column + COLUMN_IN_TILE_ROW(OWN_ROW);
  UNROLL for (int i = 0; i < B_PASSES; ++i) {
    const int own = column + COLUMN_IN_TILE_ROW(i * ROWS_PER_PASS);
    from->own_columns[i] = min(clamp_column(ARGUMENTS, own), columns - 1) * b_pitch;
  }
#endif
}

#define IN_DEPTH(step) (WHOLE_STEPS || (step)*CHUNKS + OWN_CHUNK < depth_chunks)

INLINE void copy_a(PARAMETERS, Sources* from, int step, __local uint4* stage) {
  const bool in_depth = IN_DEPTH(step);
  const int chunk = in_depth || ROWS_FROM != INDIRECT ? step * CHUNKS + OWN_CHUNK : 0;
  const int index = ROWS_FROM == DENSE || ROWS_FROM == STRIDED ? 0 : QUOTIENT(chunk, tap_chunks);
  const Tap tap = locate_tap(ARGUMENTS, index);
  __global const A_STORED* channel = from->matrix + (chunk - index * tap_chunks) * PER_CHUNK;
  const uint first = SWIZZLED(OWN_ROW, OWN_CHUNK, CHUNKS);
  __local uint4* mine = stage + (IS_SHORT_OF_REGISTERS ? opaque(first) : first);
  UNROLL for (int i = 0; i < A_PASSES; ++i) {
    int offset;
    const bool inside = locate_run(ARGUMENTS, from->own_rows[i], tap, &offset);
#if HAS_PADDING_VALUE
    COPY_OR_FILL_CHUNK(A_CACHE, mine + i * GROUP_SIZE, channel, offset, inside && in_depth,
                       from->padding_word);
#else
    COPY_PIECE(i, A_CACHE, mine + i * GROUP_SIZE, channel, offset, inside && in_depth);
#endif
  }
}

INLINE void copy_b(PARAMETERS, Sources* from, int step, __local uint4* stage) {
#if HAS_LEVELS
  copy_levels(ARGUMENTS, from->first_column, step, stage + TILE_M * CHUNKS);
#else
  UNROLL for (int i = 0; i < B_PASSES; ++i) {
#if FORM == FORM_FMA
    const int k =
        step * CHUNKS * 4 + THREAD * PIECE_CHUNKS / (TILE_N / 4) + i * (PASS_CHUNKS * 4 / TILE_N);
    COPY_PIECE(A_PASSES + i, B_CACHE, stage + TILE_M * CHUNKS + THREAD + i * GROUP_SIZE,
               from->weights, k * b_pitch, WHOLE_STEPS || k < depth_chunks * 4);
#else
    __local uint4* to =
        stage + SWIZZLED(OWN_ROW, OWN_CHUNK, CHUNKS) + TILE_M * CHUNKS + i * GROUP_SIZE;
#if B_IS_TURNED
    const int k = step * CHUNKS * PER_CHUNK + (OWN_ROW + i * ROWS_PER_PASS) % 64;
    COPY_CHUNK(B_CACHE, to, from->weights, k * b_pitch + from->own_columns[i], k < channels);
#else
    COPY_CHUNK(B_CACHE, to, from->weights + (step * CHUNKS + OWN_CHUNK) * PER_CHUNK,
               from->own_columns[i], IN_DEPTH(step));
#endif
#endif
  }
#endif
}

INLINE void copy_tiles(PARAMETERS, Sources* from, int step, __local uint4* stage) {
  copy_a(ARGUMENTS, from, step, stage);
  copy_b(ARGUMENTS, from, step, stage);
}

#if HOLDS_PIECES
// Stores the pieces that copy_tiles gave this work-item.
INLINE void put_pieces(const Sources* from, __local uint4* stage) {
  UNROLL for (int i = 0; i < PIECES; ++i) {
    const uint first = i < A_PASSES ? from->first_a_chunk : from->first_b_chunk;
    const int pass = (i < A_PASSES ? i : i - A_PASSES) * PASS_CHUNKS;
#if WIDENS
    const float8 piece = from_half8(as_ushort8(from->held[i]));
    (stage + first)[pass] = as_uint4(piece.lo);
    if (PIECE_CHUNKS == 2) (stage + (first ^ 1))[pass] = as_uint4(piece.hi);
#else
    (stage + first)[pass] = from->held[i];
#endif
  }
}
#endif

#if SPLITS_DEPTH
#define PARTIAL(part, i, j, e)                                                       \
  ((__global SUM4*)partials)[((((tile)*splits + (part)) * ROWS + i) * COLUMNS + j) * \
                                 (WIDTH / 4 * GROUP_SIZE) +                          \
                             (e) / 4 * GROUP_SIZE + THREAD]

#include "intrinsics/counter.cl"

// Several work-groups share a tile's K. Each saves its sums; the last to finish adds them all, in a
// fixed order, and is the only one for which this returns true.
INLINE bool gather_splits(PARAMETERS, SUM sums[ROWS][COLUMNS][WIDTH], int tile, int split,
                          __local int* finished) {
  FOR_EACH_VECTOR UNROLL for (int e = 0; e < WIDTH; e += 4) {
    PARTIAL(split, i, j, e) = (SUM4)(GATHER4(sums[i][j] + e));
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (THREAD == 0) *finished = count_finished(counters + tile, splits) + 1;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (*finished != splits) return false;
  // The order of two does not matter, so then the group's own need not be read back.
  const bool keeps_own = splits == 2;
  FOR_EACH_SUM sums[i][j][e] = keeps_own ? sums[i][j][e] : 0;
#if WIDENS && TILE_M * TILE_N >= 64 * GROUP_SIZE
  // Two parts' registers would crowd the main loop's operands into the same banks.
  NO_UNROLL
#else
  UNROLL_BY(2)
#endif
  for (int part = keeps_own ? 1 - split : 0; part < (keeps_own ? 2 - split : splits); ++part) {
    FOR_EACH_VECTOR UNROLL for (int e = 0; e < WIDTH; e += 4) {
      const SUM4 total = (SUM4)(GATHER4(sums[i][j] + e)) + PARTIAL(part, i, j, e);
      SPREAD4(sums[i][j] + e, total);
    }
  }
  return true;
}
#endif

// In the matrix.
#define ROW_AT(i) min((int)(row_tile * TILE_M + ROW_OF(i)), rows - 1)
#define COLUMN_AT(j) clamp_column(ARGUMENTS, column_tile* TILE_N + COLUMN_OF(j))

INLINE void ending(ENDING_PARAMETERS, SUM sums[ROWS][COLUMNS][WIDTH], __local uint4* stages,
                   int batch, int row_tile, int column_tile) {
  BIND_ENDING;
#if UNROLLED_RESULTS
  store_results(ARGUMENTS, sums, (__local SUM*)stages, batch, row_tile * TILE_M,
                column_tile * TILE_N);
#elif HAS_BIAS_RESIDUAL_CLAMP && !HAS_RAGGED_COLUMNS
  // One branch for all vectors lets their loads overlap.
  SUM_V results[ROWS][COLUMNS];
  FOR_EACH_VECTOR results[i][j] = (SUM_V)(JOIN(GATHER, WIDTH)(sums[i][j]));
  if (has_bias) FOR_EACH_VECTOR results[i][j] += load_bias(ROW_AT(i), COLUMN_AT(j), WIDTH, 0);
  if (has_residual)
    FOR_EACH_VECTOR results[i][j] += load_residual(ROW_AT(i), COLUMN_AT(j), WIDTH, 0);
  FOR_EACH_VECTOR store(ROW_AT(i), COLUMN_AT(j), results[i][j], WIDTH);
#else
  FOR_EACH_VECTOR {
    if (HAS_RAGGED_COLUMNS && column_tile * TILE_N + COLUMN_OF(j) >= columns) continue;
    const int row = ROW_AT(i);
    const int column = COLUMN_AT(j);
    STORE_SUMS(batch, row, column, (SUM_V)(JOIN(GATHER, WIDTH)(sums[i][j])));
  }
#endif
}
#define CALL_ENDING(function) function(ENDING_ARGUMENTS, sums, stages, batch, row_tile, column_tile)

KERNEL {
  BIND_ARGUMENTS;
  __local uint4 stages[STAGES * STAGE_CHUNKS] __attribute__((aligned(TILE_ALIGNMENT)));
  int batch = get_group_id(0);
#if SPLITS_TAIL
  const bool is_split = batch >= whole_tiles;
  int tile = max(batch - whole_tiles, 0);
  TAKE_DIGIT(split, tile, splits);
  batch = min(batch, whole_tiles) + tile;
#elif SPLITS_DEPTH
  const bool is_split = splits > 1;
  TAKE_DIGIT(split, batch, splits);
  const int tile = batch;
#else
  const int split = 0;
#endif
  TAKE_DIGIT(column_tile, batch, column_tiles);
  TAKE_DIGIT(row_tile, batch, row_tiles);
  Sources from;
  find_sources(ARGUMENTS, &from, batch, row_tile * TILE_M, column_tile * TILE_N);

  const int first_step = split * split_steps;
  int steps = (depth_chunks + CHUNKS - 1) / CHUNKS - first_step;
#if SPLITS_TAIL
  if (is_split)
#endif
    steps = min(steps, split_steps);
#if IN_CHAIN
  NO_UNROLL for (int step = 0; step < min(AHEAD, steps); ++step) {
    copy_b(ARGUMENTS, &from, first_step + step, stages + step * STAGE_CHUNKS);
  }
  AWAIT_INPUTS;
#define COPY_FIRST_TILES copy_a
#else
#define COPY_FIRST_TILES copy_tiles
#endif
  NO_UNROLL for (int step = 0; step < AHEAD; ++step) {
    if (step < steps)
      COPY_FIRST_TILES(ARGUMENTS, &from, first_step + step, stages + step * STAGE_CHUNKS);
    COMMIT_COPIES;
  }
  SUM sums[ROWS][COLUMNS][WIDTH];
  FOR_EACH_SUM sums[i][j][e] = 0;
#if HAS_B_ZERO
  int row_sums[ROWS] = {0};
#endif
  int ready = 0;
  int vacant = AHEAD * STAGE_CHUNKS;
  NO_UNROLL for (int step = 0; step < steps; ++step) {
    AWAIT_COPIES(AHEAD - 1);
#if HAS_LEVELS
    expand_levels(stages + ready + TILE_M * CHUNKS);
#endif
#if HOLDS_PIECES
    put_pieces(&from, stages + ready);
#endif
    PUBLISH_TILES(stages + ready);
    barrier(CLK_LOCAL_MEM_FENCE);
#if FORM == FORM_WGMMA
    multiply_tiles(sums, stages + ready, stages + ready + TILE_M * CHUNKS);
#endif
    if (step + AHEAD < steps)
      copy_tiles(ARGUMENTS, &from, first_step + step + AHEAD, stages + vacant);
    COMMIT_COPIES;
#if FORM != FORM_WGMMA
    multiply_tiles(sums, stages + ready, stages + ready + TILE_M * CHUNKS);
#endif
#if HAS_B_ZERO
    add_up_rows(row_sums, stages + ready);
#endif
    AWAIT_MULTIPLIES(MULTIPLIES_IN_FLIGHT);
    ready = ready == (STAGES - 1) * STAGE_CHUNKS ? 0 : ready + STAGE_CHUNKS;
    vacant = vacant == (STAGES - 1) * STAGE_CHUNKS ? 0 : vacant + STAGE_CHUNKS;
  }
  AWAIT_MULTIPLIES(0);
  FOR_EACH_SUM SETTLE(sums[i][j][e]);
#if FORM == FORM_FMA && ELEMENT_BYTES == 4
  // Adds 0. Sums that are stored as they are must lie in registers in the order of b's words, and
  // on NVIDIA each multiply-add then reads two operands from one bank.
  FOR_EACH_SUM sums[i][j][e] += as_float(rows & INT_MIN);
#endif
#if HAS_B_ZERO
  FOR_EACH_VECTOR {
    const SUM_V rest = (SUM_V)(JOIN(GATHER, WIDTH)(sums[i][j])) -
                       row_sums[i] * B_ZEROS(batch, ROW_AT(i), COLUMN_AT(j));
    JOIN(SPREAD, WIDTH)(sums[i][j], rest);
  }
#endif

#if SPLITS_DEPTH
  if (is_split && !gather_splits(ARGUMENTS, sums, tile, split, (__local int*)stages)) return;
#endif
  CALL_ENDING(ending);
}
