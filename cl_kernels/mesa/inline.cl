// intrinsics/inline.cl for Mesa, which inlines everything itself. If Clang does so first, it leaves
// casts that keep structs and many arrays in private memory.

#define INLINE static inline
