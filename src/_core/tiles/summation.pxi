# How every sum over a block's rows is shared among threads, with the same bits on any number of them.
#
# The rows are cut into tiles, and the tiles into groups, by the block's shape alone. Each group adds its
# tiles in order to sums of its own, and those are added in order to the totals. A round takes as many
# groups as there are lanes to hold their sums. The threads decide only who does what:
#
#   by groups  A thread takes a whole group, and so reads each tile once.
#   by cells   With too few groups for the threads, a step takes a few tiles of each, which stay in cache.
#              The threads prepare a tile each, and then add every tile to a cell of the sums each.

cdef enum:
    WORK_TO_MERGE_A_BYTE = 10
    MERGES_IN_A_GROUP = 50  # a group's work, over that of merging its sums
    MERGES_IN_A_HALF = 4    # the same for the first cut, which gains the most
    MERGES_IF_SCARCE = 12   # and while a large machine would have too few of both groups and cells
    ENOUGH_GROUPS = 64
    ENOUGH_CELLS = 8
    TILES_IN_A_GROUP = 8  # at least, once there are enough groups: nothing fetches a group's first ahead
    WORK_IN_A_GROUP = 2000000  # at least
    WORK_FOR_A_THREAD = 4000000  # in all, below which it is not worth waking
    MOST_GROUPS = 4096  # unless float32 sums need more
    LANES_FOR_A_THREAD = 16  # if they can be had, so that the threads finish together
    CELLS_FOR_A_THREAD = 16
    CACHED_LANE_BYTES = 4 << 20  # in all lanes
    MOST_LANE_BYTES = 64 << 20   # beyond them, further threads go by cells
    STEP_BYTES = 1 << 20  # of tiles, for each thread: about its share of the caches
    MERGED_VALUES = 2048  # at a time, which stay in L1 while every lane is added


cdef class Summation:
    """A subclass names its sums, calls `cut`, says how much memory it needs, and calls `run`."""

    cdef sum_into(self, int which, char *total, Index rows, Index cols, Index itemsize, Index total_itemsize,
                  Merging merging):
        self.sums[which] = Sum(total, NULL, rows, cols, itemsize, total_itemsize, merging)

    cdef sum_doubles_into(self, int which, void *total, Index rows, Index cols, Merging merging):
        """Unless `total` is NULL."""
        if total:
            self.sum_into(which, <char *>total, rows, cols, 8, 8, merging)

    cdef cut(self, Index rows, Index height, double work, threads, bint may_split):
        """`threads` is None where the caller has cut up the work, and shares it out itself."""
        cdef Index tiles = round_up(rows, height) // height, lane_bytes = 0, which
        cdef double merging = 0
        cdef bint has_float32_sums = False
        cdef Sum *own
        for which in range(MOST_SUMS):
            own = self.sums + which
            lane_bytes += bytes_of(own)
            merging += WORK_TO_MERGE_A_BYTE * bytes_of(own) / (2 if own.merging == LOWER_ADDED else 1)
            has_float32_sums |= own.itemsize < own.total_itemsize
        self.rows, self.height, self.work, self.groups = rows, height, work, 1
        if may_split and threads is not None:
            self.groups = groups_for(work, merging, tiles, self.has_few_cells())
        while has_float32_sums and self.groups * ROWS_BETWEEN_FLUSHES < rows:
            self.groups *= 2
        self.threads = <int>max(1, min(<double>(threads or 1), work / WORK_FOR_A_THREAD))
        self.choose_lanes(lane_bytes, tiles)

    cdef void choose_lanes(self, Index lane_bytes, Index tiles) noexcept:
        cdef Index threads = self.threads, lanes = 1
        cdef bint is_needed, is_cheap
        while threads > 1 and 2 * lanes <= self.groups:
            is_needed = lanes < threads and (self.cells == 1 or 2 * lanes * lane_bytes <= MOST_LANE_BYTES)
            is_cheap = lanes < LANES_FOR_A_THREAD * threads and 2 * lanes * lane_bytes <= CACHED_LANE_BYTES
            if not (is_needed or is_cheap):
                break
            lanes *= 2
        # Reading each tile twice costs about a quarter more.
        self.by_cells = self.cells > 1 and 4 * round_up(lanes, threads) > 5 * lanes
        while self.by_cells and lanes > 1 and min(self.cells, tiles // self.groups) * lanes >= 8 * threads:
            lanes //= 2
        self.lanes = lanes

    cdef run(self):
        cdef Index tiles = round_up(self.rows, self.height) // self.height
        cdef Index longest = round_up(tiles, self.groups) // self.groups + 1  # tiles in a group, at most
        cdef double tile_work = self.work / max(tiles, 1), unchecked = 0
        cdef double between_signals = <double>WORK_BETWEEN_SIGNALS * self.threads
        cdef double stride = between_signals / (tile_work * self.lanes + 1)
        if self.by_cells and self.slot_bytes:
            stride = min(stride, STEP_BYTES * self.threads / <double>(self.tile_bytes * self.lanes))
            stride = max(stride, round_up(self.threads, self.lanes) // self.lanes)
        self.stride = <Index>max(1, min(stride, longest))
        self.allocate()
        while self.first_group < self.groups:
            with nogil:
                while self.first_group < self.groups and unchecked < between_signals:
                    self.take_step()
                    unchecked += tile_work * self.lanes * self.stride
            unchecked = 0
            PyErr_CheckSignals()

    cdef allocate(self):
        """The threads clear the memory, so that each has its own near."""
        cdef Index slots = self.lanes * self.stride if self.by_cells else self.threads, size, which
        cdef Index starts[MOST_SUMS]
        self.room_bytes = round_up(self.room_bytes, CACHE_LINE)
        self.slot_bytes = round_up(self.slot_bytes, CACHE_LINE)
        size = self.threads * self.room_bytes + slots * self.slot_bytes
        for which in range(MOST_SUMS):
            starts[which], size = size, size + self.copies_of(self.sums + which) * bytes_of(self.sums + which)
        self.memory = Scratch(size + self.threads + slots, False)
        self.slots = self.memory.data + self.threads * self.room_bytes
        self.is_room_used = self.memory.data + size
        self.is_slot_used = self.is_room_used + self.threads
        memset(self.is_room_used, 0, self.threads + slots)
        for which in range(MOST_SUMS):
            self.sums[which].lanes = self.memory.data + starts[which]
        self.merged_parts = parts_for(<double>WORK_TO_MERGE_A_BYTE * (size - starts[0]), 8 * self.threads)
        if size > starts[0]:
            with nogil:
                run_parts(clear_part, <void *>self, self.merged_parts, self.threads)

    cdef Index copies_of(self, const Sum *own) noexcept nogil:
        return self.lanes - (starts_in_total(own) and self.lanes == self.groups)

    cdef char *sums_of(self, const Sum *own, Index lane) noexcept nogil:
        if not own.rows:
            return NULL
        if self.first_group + lane == 0 and starts_in_total(own):
            return own.total
        return own.lanes + (self.lanes - 1 - lane) * bytes_of(own)  # so that the first can be left out

    cdef void take_step(self) noexcept nogil:
        """The next `stride` tiles of each group in this round."""
        cdef Index lane, start
        cdef bint is_last = True
        if not self.by_cells:
            run_parts(add_tiles, <void *>self, self.lanes, self.threads)
        else:
            if self.slot_bytes:
                run_parts(prepare_tile, <void *>self, self.lanes * self.stride, self.threads)
            run_parts(add_cells, <void *>self, self.lanes * self.runs_of_cells(), self.threads)
        self.first_tile += self.stride
        for lane in range(self.lanes):
            start = self.group_start(self.first_group + lane) + self.first_tile * self.height
            is_last &= start >= self.group_start(self.first_group + lane + 1)
        if is_last:
            run_parts(merge_part, <void *>self, self.merged_parts, self.threads)
            self.first_group, self.first_tile = self.first_group + self.lanes, 0

    cdef Index runs_of_cells(self) noexcept nogil:
        return min(self.cells, round_up(CELLS_FOR_A_THREAD * self.threads, self.lanes) // self.lanes)

    cdef Place place_for(self, Index lane, int seat) noexcept nogil:
        cdef Place place
        cdef Index which
        place.group_start = self.group_start(self.first_group + lane)
        place.group_stop = self.group_start(self.first_group + lane + 1)
        place.ahead = self.height * (self.stride if self.by_cells else 1)
        place.room = self.memory.data + seat * self.room_bytes
        if not self.is_room_used[seat]:
            self.is_room_used[seat] = True
            memset(place.room, 0, self.room_bytes)
        for which in range(MOST_SUMS):
            place.sums[which] = self.sums_of(self.sums + which, lane)
        return place

    cdef bint move_to(self, Place *place, Index tile, Index slot) noexcept nogil:
        """To this step's tile of that number. Returns whether the group has one."""
        place.row = place.group_start + (self.first_tile + tile) * self.height
        place.rows = min(self.height, place.group_stop - place.row)
        place.slot = self.slots + slot * self.slot_bytes
        if place.rows > 0 and self.slot_bytes and not self.is_slot_used[slot]:
            self.is_slot_used[slot] = True
            memset(place.slot, 0, self.slot_bytes)
        return place.rows > 0

    # What a subclass defines.

    cdef bint has_few_cells(self) noexcept:
        """This decides the groups, and so the bits. It must not depend on the threads."""
        return self.cells < ENOUGH_CELLS

    cdef Index group_start(self, Index group) noexcept nogil:
        return part_start(group, self.groups, self.rows, self.height)

    cdef void prepare(self, const Place *place) noexcept nogil:
        """Leaves in the slot what the cells need of a tile."""

    cdef void add_cell(self, const Place *place, Index cell) noexcept nogil:
        """Adds a tile to one cell of the sums."""

    cdef void add_tile(self, const Place *place) noexcept nogil:
        """Any quicker way to the same bits."""
        cdef Index cell
        self.prepare(place)
        for cell in range(self.cells):
            self.add_cell(place, cell)


cdef Index groups_for(double work, double merging, Index tiles, bint has_few_cells) noexcept:
    """A power of two, so that any smaller power of two of lanes takes them in even rounds."""
    cdef Index groups = 1, merges
    if tiles >= 2 and work >= 2 * (WORK_IN_A_GROUP + MERGES_IN_A_HALF * merging):
        groups = 2
    while 2 * groups <= min(tiles, max(ENOUGH_GROUPS, tiles // TILES_IN_A_GROUP), MOST_GROUPS):
        merges = MERGES_IF_SCARCE if groups < ENOUGH_GROUPS and has_few_cells else MERGES_IN_A_GROUP
        if work < 2 * groups * (WORK_IN_A_GROUP + merges * merging):
            break
        groups *= 2
    return groups


cdef inline Index bytes_of(const Sum *own) noexcept nogil:
    return round_up(own.rows * own.cols * own.itemsize, CACHE_LINE)


cdef inline bint starts_in_total(const Sum *own) noexcept nogil:
    """Whether the first group can do without sums of its own."""
    return own.total != NULL and own.itemsize == own.total_itemsize


# The pool's parts. Cython cannot hold a reference without the GIL, so each has the summation lent to it.

cdef void add_tiles(void *summation, int lane, int seat) noexcept nogil:
    add_tiles_of(<Summation>summation, lane, seat)


cdef void prepare_tile(void *summation, int slot, int seat) noexcept nogil:
    prepare_tile_of(<Summation>summation, slot, seat)


cdef void add_cells(void *summation, int part, int seat) noexcept nogil:
    add_cells_of(<Summation>summation, part, seat)


cdef void clear_part(void *summation, int part, int seat) noexcept nogil:
    clear_part_of(<Summation>summation, part)


cdef void merge_part(void *summation, int part, int seat) noexcept nogil:
    merge_part_of(<Summation>summation, part)


cdef inline void add_tiles_of(Summation self, Index lane, int seat) noexcept nogil:
    cdef Place place = self.place_for(lane, seat)
    cdef Index tile
    for tile in range(self.stride):
        if self.move_to(&place, tile, seat):
            self.add_tile(&place)


cdef inline void prepare_tile_of(Summation self, Index slot, int seat) noexcept nogil:
    cdef Place place = self.place_for(slot // self.stride, seat)
    if self.move_to(&place, slot % self.stride, slot):
        self.prepare(&place)


cdef inline void add_cells_of(Summation self, Index part, int seat) noexcept nogil:
    cdef Index runs = self.runs_of_cells(), lane = part // runs, run = part % runs, cell, tile
    cdef Place place = self.place_for(lane, seat)
    for cell in range(self.cells * run // runs, self.cells * (run + 1) // runs):
        for tile in range(self.stride):
            if self.move_to(&place, tile, lane * self.stride + tile):
                self.add_cell(&place, cell)


cdef inline void clear_part_of(Summation self, Index part) noexcept nogil:
    cdef Index parts = self.merged_parts, which, rows, row, start, stop
    cdef const Sum *own
    cdef char *lane
    for which in range(MOST_SUMS):
        own = self.sums + which
        rows = own.rows * self.copies_of(own)
        start, stop = rows * (parts - 1 - part) // parts, rows * (parts - part) // parts  # as lanes are laid
        while start < stop:
            lane, row = own.lanes + start // own.rows * bytes_of(own), start % own.rows
            rows = 1 if own.merging == LOWER_ADDED else min(own.rows - row, stop - start)
            memset(lane + row * own.cols * own.itemsize, 0, values_in(own, row, rows) * own.itemsize)
            start += rows


cdef inline void merge_part_of(Summation self, Index part) noexcept nogil:
    """Adds some rows of each lane to the totals, and leaves zeros for the next round."""
    cdef Index which, lane, row, rows, stop, first
    cdef const Sum *own
    cdef char *partial
    for which in range(MOST_SUMS):
        own = self.sums + which
        row, stop = own.rows * part // self.merged_parts, own.rows * (part + 1) // self.merged_parts
        while own.total and row < stop:
            rows = 1 if own.merging == LOWER_ADDED else min(MERGED_VALUES // own.cols + 1, stop - row)
            first = row * own.cols
            for lane in range(self.lanes):
                partial = self.sums_of(own, lane)
                if partial != own.total:
                    merge_values(own, partial + first * own.itemsize, own.total + first * own.total_itemsize,
                                 values_in(own, row, rows))
            row += rows


cdef inline Index values_in(const Sum *own, Index row, Index rows) noexcept nogil:
    """Of these rows. A triangle goes a row at a time, as far as the diagonal."""
    return row + 1 if own.merging == LOWER_ADDED else rows * own.cols


cdef void merge_values(const Sum *own, char *partial, char *total, Index count) noexcept nogil:
    cdef Index i
    if own.merging != LARGEST and own.total_itemsize == 8:
        kernels_for(own.itemsize).flush(partial, <double *>total, count)
        return
    if own.merging == LARGEST:
        for i in range(count):
            (<double *>total)[i] = max((<double *>total)[i], (<double *>partial)[i])
    else:
        for i in range(count):
            (<float *>total)[i] += (<float *>partial)[i]
    memset(partial, 0, count * own.itemsize)
