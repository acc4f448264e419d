// A matrix product on cl_arm_matrix_multiply. Sixteen neighbouring work-items, the lanes of a team,
// multiply two 4 x 4 matrices of floats or of byte quads in one instruction. Lane 4r + c holds
// element [r][c] of both operands and of the sum. Here it has M0 x N0 sums, one for each
// instruction of a step. No lane may skip an instruction.
//
//                              b: N0 columns for each c
//                              | 0  1  2  3|  K0 channels for each r
//                              | 4  5  6  7|
//                              | 8  9 10 11|
//   a: K0 channels for each c  |12 13 14 15|
//               | 0  1  2  3|  | 0  1  2  3|
//    M0 rows    | 4  5  6  7|  | 4  5  6  7|  sums: M0 x N0 in each lane
//    for each r | 8  9 10 11|  | 8  9 10 11|
//               |12 13 14 15|  |12 13 14 15|
//
// Defines:   IN_HARDWARE, INSTRUCTION_SUM, HAS_TAIL, A_SIGNED, B_SIGNED, FLIPS_B; K0 is 1 for
//            floats and 4 for bytes
// Arguments: teams, team_rows/, team_columns/
// Also:      those of include/gemm/right.cl

#include "include/gemm/right.cl"

#if K0 == 4
#include "include/gemm/byte_quads.cl"
#define LeftElement LeftQuad
#define RightElement RightQuad
#define ELEMENT_PRODUCT(a, b) plain_dot(a, b)
#else
#define LeftElement float
#define RightElement float
#define ELEMENT_PRODUCT(a, b) ((a) * (b))
#endif

// One lane's operands for a step. The last of `right` is all ones, and gives the rows' sums.
typedef struct {
  LeftElement left[M0];
  RightElement right[N0 + 1];
} Operands;

#if IN_HARDWARE
#pragma OPENCL EXTENSION cl_arm_matrix_multiply : enable
#define SHARE_OPERANDS(own)
#define MATRIX_MULTIPLY(own, i, j, sum) \
  (SUM) arm_matrix_multiply(own.left[i], own.right[j], (INSTRUCTION_SUM)(sum))
#else
// The software form reads the other lanes' operands from local memory.
#define SHARE_OPERANDS(own)                                        \
  barrier(CLK_LOCAL_MEM_FENCE);                                    \
  EACH(i, M0) shared[get_local_id(0)].left[i] = own.left[i];       \
  EACH(j, N0 + 1) shared[get_local_id(0)].right[j] = own.right[j]; \
  barrier(CLK_LOCAL_MEM_FENCE)
#define MATRIX_MULTIPLY(own, i, j, sum) \
  multiply_lanes(shared + get_local_id(0) / 16 * 16, r, c, i, j, sum)

INLINE SUM multiply_lanes(__local const Operands* team, int r, int c, int i, int j, SUM sum) {
  NO_UNROLL for (int p = 0; p < 4; ++p) {
    sum += ELEMENT_PRODUCT(team[4 * r + p].left[i], team[4 * p + c].right[j]);
  }
  return sum;
}
#endif

// How many of the K0 channels from k on exist.
#define CHANNELS_FROM(k) (HAS_TAIL ? channels - (k) : K0)

KERNEL {
  BIND_ARGUMENTS;
#if !IN_HARDWARE
  __local Operands shared[GROUP_SIZE];
#endif
  const int r = get_local_id(0) / 4 % 4;
  const int c = get_local_id(0) % 4;
  const int team = get_global_id(0) / 16;
  // Teams and lanes outside the matrix work on its edge, and store nothing.
  int batch = min(team, teams - 1);
  TAKE_DIGIT(team_column, batch, team_columns);
  TAKE_DIGIT(team_row, batch, team_rows);
  const int first_row = (4 * team_row + r) * M0;
  const int column_block = 4 * team_column + c;

  const int read_block = min(column_block, (columns - 1) / N0);
  const int last_column = last_column_of(ARGUMENTS, read_block);
  Right right = open_right(ARGUMENTS, batch, read_block);
  Row own_rows[M0];
  open_left(ARGUMENTS, own_rows, first_row);
  SingleSums singles;
  int row_sums[M0];
  CLEAR_SINGLE(singles);
  EACH(i, M0) row_sums[i] = 0;
  NO_UNROLL for (int tap = 0; tap < TAPS; ++tap) {
    Run runs[M0];
    seek_left(ARGUMENTS, own_rows, batch, first_row, tap, runs);
    NO_UNROLL for (int k = 0; k < channels; k += 4 * K0) {
      const int left_k = k + c * K0;
      const int right_k = k + r * K0;
      Operands own;
#if K0 == 4
      LeftWords left_tile;
      RightWords right_tile;
      load_left_words(ARGUMENTS, runs, left_k, CHANNELS_FROM(left_k), left_tile);
      load_right_words(RIGHT_ARGUMENTS, right, last_column, right_k, CHANNELS_FROM(right_k),
                       right_tile);
      EACH(i, M0) own.left[i] = LEFT_QUAD(left_tile[i][0]);
      EACH(j, N0) own.right[j] = RIGHT_QUAD(right_tile[0][j]);
#else
      LeftTile left_tile;
      RightTile right_tile;
      load_left(ARGUMENTS, runs, left_k, CHANNELS_FROM(left_k), left_tile);
      load_right(RIGHT_ARGUMENTS, right, last_column, right_k, CHANNELS_FROM(right_k), right_tile);
      EACH(i, M0) own.left[i] = left_tile[i][0];
      EACH(v, VECTORS) SPREAD(WIDTH, own.right, v * WIDTH, right_tile[0][v]);
#endif
      own.right[N0] = (RightElement)(1);
      SHARE_OPERANDS(own);
      EACH(i, M0) {
        EACH(j, N0) singles[i][j] = MATRIX_MULTIPLY(own, i, j, singles[i][j]);
#if FLIPS_B
        row_sums[i] = MATRIX_MULTIPLY(own, i, N0, row_sums[i]);
#endif
      }
    }
    right = advanced_right(ARGUMENTS, right, channels);
  }
#if FLIPS_B
  undo_flip(row_sums, singles);
#endif
  Sums sums;
  join_sums(singles, sums);
  if (team < teams) store_sums(ARGUMENTS, sums, batch, first_row, column_block * N0);
}
