// With HAS_SHUFFLE, each 32 neighbouring work-items are the lanes of a warp, and
// shuffle_xor(x, mask) is the float x of the lane whose number differs by `mask`.

#define HAS_SHUFFLE 0
