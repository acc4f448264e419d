// Stores new entries in a cache: each work-item takes WIDTH neighbours in one entry.
//
// Defines:   WIDTH, HAS_STARTS
// Arguments: items, length, first, extent, entry_vectors/, entries/, runs/
// Hooks:     load(batch, run, entry, column), store(batch, run, entry, column); with HAS_STARTS
//            load_start(batch)

KERNEL {
  BIND_ARGUMENTS;
  int batch = get_global_id(0);
  if (batch >= items) return;
  TAKE_DIGIT(vector, batch, entry_vectors);
  TAKE_DIGIT(entry, batch, entries);
  TAKE_DIGIT(run, batch, runs);
  int place = first + entry;
#if HAS_STARTS
  place += load_start(batch, 1, 0);
#endif
  // Only a circular cache gets here.
  if (place >= extent) place -= extent;
  const int column = vector * WIDTH;
  const int count = length - column;
  store(batch, run, place, column, load(batch, run, entry, column, count, 0), count);
}
