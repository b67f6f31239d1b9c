from .base cimport Scratch
from .kernels cimport Centring, Columns, Index, Kernels, Lookahead, Matrix, Recipe, Tile

cdef enum:
    ROWS_BETWEEN_FLUSHES = 2048
    GRAM_ROWS = 256

# Summations, which summation.pxi explains.

cdef enum:
    MAIN_SUM, MOMENT_SUMS, SIDE_SUM, PEAKS, LANE_MEMORY, MOST_SUMS

cdef enum Merging:
    ADDED, LOWER_ADDED, LARGEST

cdef struct Sum:
    char *total  # NULL for memory that a lane only keeps
    char *lanes
    Index rows, cols, itemsize, total_itemsize
    Merging merging

cdef struct Place:
    Index row, rows  # of the tile
    Index group_start, group_stop
    Index ahead  # rows, to the tile that takes the slot next
    char *room  # the thread's own
    char *slot  # the tile's own
    char *sums[<int>MOST_SUMS]  # the group's own


cdef class Summation:
    cdef Sum sums[<int>MOST_SUMS]
    cdef Index cells, room_bytes, slot_bytes
    cdef Index tile_bytes  # that stay in cache from preparing a tile to adding it
    cdef Index rows, height, groups, lanes, stride, merged_parts
    cdef double work
    cdef int threads
    cdef bint by_cells
    cdef Index first_group, first_tile  # of this round, and of this step within each group
    cdef Scratch memory
    cdef char *slots
    cdef char *is_room_used
    cdef char *is_slot_used

    cdef sum_into(self, int which, char *total, Index rows, Index cols, Index itemsize, Index total_itemsize,
                  Merging merging)
    cdef sum_doubles_into(self, int which, void *total, Index rows, Index cols, Merging merging)
    cdef cut(self, Index rows, Index height, double work, threads, bint may_split)
    cdef void choose_lanes(self, Index lane_bytes, Index tiles) noexcept
    cdef run(self)
    cdef allocate(self)
    cdef Index copies_of(self, const Sum *own) noexcept nogil
    cdef char *sums_of(self, const Sum *own, Index lane) noexcept nogil
    cdef void take_step(self) noexcept nogil
    cdef Index runs_of_cells(self) noexcept nogil
    cdef Place place_for(self, Index lane, int seat) noexcept nogil
    cdef bint move_to(self, Place *place, Index tile, Index slot) noexcept nogil
    cdef bint has_few_cells(self) noexcept
    cdef Index group_start(self, Index group) noexcept nogil
    cdef void prepare(self, const Place *place) noexcept nogil
    cdef void add_cell(self, const Place *place, Index cell) noexcept nogil
    cdef void add_tile(self, const Place *place) noexcept nogil


cdef class GramSummation(Summation):
    cdef Index pitch
    cdef double *row_moments  # the totals, where each row is a feature

    cdef name_sums(self, Rows Y, gram, moments, Index itemsize)
    cdef double *moments_at(self, const Place *place) noexcept nogil


# Blocks.

cdef struct Product:
    const char *W  # cols x p
    char *T        # the tile's rows x p
    char *G        # cols x p
    Index p, live  # columns, with and without their padding
    Centring centring
    double *moments
    const Place *place


cdef class Rows:
    cdef const Kernels *kernels
    cdef Recipe recipe
    cdef Index rows, cols, itemsize, first
    cdef Index room_bytes  # that a thread needs to load a tile
    cdef object owners
    cdef bint takes_narrow  # whether products take fewer columns than a cache line

    cdef read_recipe(self, recipe, Index first)
    cdef const char *along(self, values, bint per_row) except? NULL
    cdef double *moments_of(self, moments) except? NULL
    cdef Product checked_product(self, W, T, G, offset, shift, total, moments, Matrix *scores) except *
    cdef sum_product(self, const Product *job, const Matrix *scores, G, threads)
    cdef double work_with(self, Index multiplies) noexcept
    cdef Index line_bytes(self) noexcept
    cdef Index slab_count(self) noexcept
    cdef Index line_at_share(self, Index part, Index parts, Index multiple) noexcept nogil
    cdef Index start_moments(self) except -1
    cdef void add_moments(self, const Place *place, Index first, Index last, double *moments) noexcept nogil
    cdef Index start_product(self, const Product *job, Summation summation) except -1
    cdef Index room_for_product(self, const Product *job, bint by_cells) except -1
    cdef void multiply(self, const Product *job, Index row, Index rows) noexcept nogil
    cdef void multiply_slab(self, const Product *job, Index row, Index rows, Index number) noexcept nogil
    cdef void store(self, const Product *job, const Matrix *out, Index row, Index rows) noexcept nogil


cdef class DenseRows(Rows):
    cdef Matrix X
    cdef Scratch clips, rest_memory
    cdef Columns rest  # the last few columns of W, which would leave most of a vector idle
    cdef Index height, slab, row_step, panel_step  # of a tile
    cdef bint panels
    cdef bint keeps_tile  # whether Y'T uses the slabs that Y W loaded, or loads them again

    cdef shape_tile(self, Index height, Index cols, bint panels)
    cdef shape_product(self, const Product *job, bint panels)
    cdef Tile slab_at(self, char *memory, Index rows, Index col, Index cols) noexcept nogil
    cdef Tile load(self, char *memory, Index row, Index rows, Index col, Index cols,
                   double *moments) noexcept nogil
    cdef char *memory_for(self, const Product *job, Index col) noexcept nogil
    cdef void fetch(self, Index row, Index col, const Tile *slab) noexcept nogil
    cdef Lookahead look_ahead(self, Index row, Index rows, Index multiplies) noexcept nogil
    cdef void forward(self, const Tile *Y, const void *W, void *T, Index p, Index live,
                      Lookahead *ahead) noexcept nogil
    cdef void backward(self, const Tile *Y, const void *T, void *G, Index p,
                       Lookahead *ahead) noexcept nogil


cdef Lookahead rows_ahead(const Matrix *X, Index row, Index rows, Index cols, Index multiplies) noexcept nogil
