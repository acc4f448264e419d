// A whole work-group's copy of a matrix's rows into a tile in local memory.
//
// Defines:   ELEMENT

#include "intrinsics/async_copy.cl"

// Copies rows `first` onward, with zeros past the matrix's edges. `pitch` is in elements.
INLINE void copy_rows(__local uint4* tile, int tile_rows, int tile_chunks, int tile_pitch,
                      __global const ELEMENT* matrix, int pitch, int first, int rows, int chunks) {
  const uint thread = get_local_id(0);
  UNROLL for (int start = 0; start < tile_rows * tile_chunks; start += GROUP_SIZE) {
    const int row = (start + thread) / tile_chunks;
    const int chunk = (start + thread) % tile_chunks;
    const bool exists = first + row < rows && chunk < chunks;
    const int offset = (first + row) * pitch + chunk * (16 / (int)sizeof(ELEMENT));
    if (start + GROUP_SIZE <= tile_rows * tile_chunks || row < tile_rows) {
      COPY_CHUNK(UNCACHED, tile + row * tile_pitch + chunk, matrix, offset, exists);
    }
  }
}
