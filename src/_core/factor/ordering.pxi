# The graph of a sparse symmetric matrix: a survey of its shape, and an order that keeps its factor sparse.

cdef enum:
    NONE = -1
    HUB_FACTOR = 10  # times the root of the size: a node with more neighbours is left to the end


@cython.final
cdef class Arrays:
    """Keeps alive the arrays that it hands out pointers to."""

    cdef list kept

    def __init__(self):
        self.kept = []

    cdef void *keep(self, array) except? NULL:
        self.kept.append(array)
        return view(array).data

    cdef int *ints(self, Index count, int fill=0) except? NULL:
        return <int *>self.keep(np.full(count + 1, fill, np.int32))

    cdef int64_t *longs(self, Index count) except? NULL:
        return <int64_t *>self.keep(np.zeros(count + 1, np.int64))


cdef struct Graph:
    int size
    const int64_t *starts
    const int *neighbours


cdef Graph graph_of(matrix, Arrays arrays) except *:
    """Of a valid CSR matrix."""
    check_blas_size(matrix.shape[0], "A row of this matrix")
    return Graph(
        matrix.shape[0],
        <int64_t *>arrays.keep(np.ascontiguousarray(matrix.indptr, np.int64)),
        <int *>arrays.keep(np.ascontiguousarray(matrix.indices, np.int32)))


cdef struct Levels:
    int nodes, depth
    double cubes  # the sum of the cubes of their sizes


cdef Levels search(const Graph *G, int root, int *queue, int *sweeps, int sweep) noexcept nogil:
    """Breadth first, through the nodes that this sweep has not reached."""
    cdef Levels levels = Levels(1, 0, 0)
    cdef int first = 0, stop, i, other
    cdef int64_t e
    queue[0], sweeps[root] = root, sweep
    while first < levels.nodes:
        stop = levels.nodes
        for i in range(first, stop):
            for e in range(G.starts[queue[i]], G.starts[queue[i] + 1]):
                other = G.neighbours[e]
                if sweeps[other] < sweep:
                    sweeps[other], queue[levels.nodes] = sweep, other
                    levels.nodes += 1
        levels.depth += 1
        levels.cubes += <double>(stop - first) * (stop - first) * (stop - first)
        first = stop
    return levels


def survey_graph(matrix):
    """Searches each component twice: the first search finds an end from which to start the second."""
    cdef Arrays arrays = Arrays()
    cdef Graph G = graph_of(matrix, arrays)
    cdef int *queue = arrays.ints(G.size)
    cdef int *sweeps = arrays.ints(G.size)
    cdef int root, depth = 1, components = 0
    cdef double separators = 0
    cdef Levels levels
    with nogil:
        for root in range(G.size):
            if not sweeps[root]:
                levels = search(&G, root, queue, sweeps, 1)
                levels = search(&G, queue[levels.nodes - 1], queue, sweeps, 2)
                depth, components = max(depth, levels.depth), components + 1
                separators += pow(levels.cubes / levels.nodes, 1.5)
    return GraphShape(depth, pow(separators, 1.0 / 3), components)


@cython.final
cdef class MinimumDegree:
    """Approximate minimum degree (Amestoy, Davis and Duff, 1996).

    An eliminated node becomes an element: the clique of its neighbours, kept as one list. A variable's
    list holds its elements, and then the variables that no element joins it to. Variables with equal
    lists merge into one, whose weight is their number. Lists are never moved, so the pool only grows.
    """

    cdef Arrays arrays
    cdef object storage
    cdef int size, done, remaining, least, stamp
    cdef int64_t used, comparisons
    cdef int *pool
    cdef int64_t *start
    cdef int *length
    cdef int *elements  # at the head of a variable's list
    cdef int *weight  # of a variable; 0 once it is merged or eliminated
    cdef int *clique  # the weight of an element's variables; 0 once it is absorbed
    cdef int *outside  # the part of that weight that the newest element lacks
    cdef int *degree
    cdef int *stamps  # the last pivot that met a node
    cdef int64_t *compared  # the last comparison that met it
    cdef int *head  # doubly linked lists of the variables of each degree
    cdef int *after
    cdef int *before
    cdef int *bucket  # singly linked, through `after`: the variables with each hash
    cdef int *follower  # the chain of variables that have merged
    cdef int *last
    cdef int *order

    cdef find(self, const Graph *G, int *order):
        """Sets `order` to the nodes, as they are to be eliminated."""
        cdef int n = G.size, pivot
        cdef Arrays arrays = Arrays()
        self.arrays, self.size, self.order, self.start = arrays, n, order, arrays.longs(n)
        self.length, self.elements, self.weight = arrays.ints(n), arrays.ints(n), arrays.ints(n)
        self.clique, self.outside, self.degree = arrays.ints(n), arrays.ints(n), arrays.ints(n)
        self.stamps, self.compared, self.last = arrays.ints(n), arrays.longs(n), arrays.ints(n)
        self.head, self.after, self.before = arrays.ints(n, NONE), arrays.ints(n), arrays.ints(n)
        self.bucket, self.follower = arrays.ints(n, NONE), arrays.ints(n, NONE)
        self.storage = np.empty(2 * G.starts[n] + 2 * <int64_t>n, np.int32)
        self.pool = <int *>view(self.storage).data
        self.load(G)
        cdef int64_t capacity = len(self.storage)
        while self.remaining:
            if self.used + n > capacity:
                self.storage = np.concatenate([self.storage, np.empty_like(self.storage)])
                self.pool, capacity = <int *>view(self.storage).data, len(self.storage)
            while self.head[self.least] == NONE:
                self.least += 1
            pivot = self.head[self.least]
            self.unlist(pivot)
            self.form_element(pivot)
            self.update_variables(pivot)
            self.merge_equals(pivot)
            self.relist(pivot)
            if self.length[pivot] > LARGE_FRONT:
                PyErr_CheckSignals()

    cdef void load(self, const Graph *G) noexcept:
        cdef int node, other, hubs = 0
        cdef int64_t e
        for node in range(self.size):
            self.last[node] = node
            if G.starts[node + 1] - G.starts[node] > HUB_FACTOR * sqrt(self.size):
                hubs += 1
                self.order[self.size - hubs] = node
            else:
                self.weight[node] = 1
        self.remaining = self.size - hubs
        for node in range(self.size):
            if self.weight[node]:
                self.start[node] = self.used
                for e in range(G.starts[node], G.starts[node + 1]):
                    other = G.neighbours[e]
                    if other != node and self.weight[other]:
                        self.pool[self.used] = other
                        self.used += 1
                self.length[node] = self.used - self.start[node]
                self.enlist(node, min(self.length[node], self.size))

    cdef inline void enlist(self, int node, int degree) noexcept:
        self.degree[node], self.after[node], self.before[node] = degree, self.head[degree], NONE
        if self.head[degree] != NONE:
            self.before[self.head[degree]] = node
        self.head[degree], self.least = node, min(self.least, degree)

    cdef inline void unlist(self, int node) noexcept:
        if self.after[node] != NONE:
            self.before[self.after[node]] = self.before[node]
        if self.before[node] != NONE:
            self.after[self.before[node]] = self.after[node]
        else:
            self.head[self.degree[node]] = self.after[node]

    cdef inline void eliminate(self, int node) noexcept:
        self.remaining -= self.weight[node]
        self.weight[node] = 0
        while node != NONE:
            self.order[self.done] = node
            self.done += 1
            node = self.follower[node]

    cdef inline void gather(self, int pivot, const int *nodes, int count) noexcept:
        cdef int i, node
        for i in range(count):
            node = nodes[i]
            if self.weight[node] and self.stamps[node] != self.stamp:
                self.stamps[node], self.pool[self.used] = self.stamp, node
                self.used += 1
                self.clique[pivot] += self.weight[node]
                self.unlist(node)

    cdef void form_element(self, int pivot) noexcept:
        """The union of the pivot's variables and its elements', which it absorbs."""
        cdef const int *own = self.pool + self.start[pivot]
        cdef int i, element, count = self.elements[pivot]
        self.stamp += 1
        self.eliminate(pivot)
        self.start[pivot] = self.used
        for i in range(count):
            element = own[i]
            if self.clique[element]:
                self.gather(pivot, self.pool + self.start[element], self.length[element])
                self.clique[element] = 0
        self.gather(pivot, own + count, self.length[pivot] - count)
        self.length[pivot] = self.used - self.start[pivot]

    cdef int update_variables(self, int pivot) except -1:
        """Prunes the list of each variable in the new element, and bounds its degree outside it."""
        cdef const int *members = self.pool + self.start[pivot]
        cdef int *own
        cdef int i, j, node, other, kept, elements
        cdef int64_t degree
        cdef unsigned int total
        for i in range(self.length[pivot]):
            node = members[i]
            own = self.pool + self.start[node]
            for j in range(self.elements[node]):
                other = own[j]
                if self.stamps[other] != self.stamp:
                    self.stamps[other], self.outside[other] = self.stamp, self.clique[other]
                self.outside[other] -= self.weight[node]
        for i in range(self.length[pivot]):
            node = members[i]
            own, kept, degree, total = self.pool + self.start[node], 0, 0, 0
            for j in range(self.elements[node]):
                other = own[j]
                if self.outside[other] > 0:
                    own[kept] = other
                    kept, degree, total = kept + 1, degree + self.outside[other], total + other
                else:  # it lies within the new element
                    self.clique[other] = 0
            elements = kept
            for j in range(self.elements[node], self.length[node]):
                other = own[j]
                if self.weight[other] and self.stamps[other] != self.stamp:
                    own[kept] = other
                    kept, degree, total = kept + 1, degree + self.weight[other], total + other
            if not kept:  # eliminating it now adds no fill
                self.clique[pivot] -= self.weight[node]
                self.eliminate(node)
                continue
            if kept == self.length[node]:  # it should have lost the pivot, or an element of the pivot's
                raise ValueError("expected a symmetric pattern")
            own[kept] = own[elements]
            own[elements] = own[0]
            own[0] = pivot
            self.length[node], self.elements[node] = kept + 1, elements + 1
            self.degree[node] = min(self.degree[node], degree)
            self.before[node] = total % self.size  # its hash
            self.after[node], self.bucket[self.before[node]] = self.bucket[self.before[node]], node
        return 0

    cdef void merge_equals(self, int pivot) noexcept:
        cdef int i, j, node, other
        for i in range(self.length[pivot]):
            node = self.pool[self.start[pivot] + i]
            if not self.weight[node]:
                continue
            other = self.before[node]
            node, self.bucket[other] = self.bucket[other], NONE
            while node != NONE and self.after[node] != NONE:
                if self.weight[node]:
                    self.comparisons += 1
                    for j in range(self.length[node]):
                        self.compared[self.pool[self.start[node] + j]] = self.comparisons
                    other = self.after[node]
                    while other != NONE:
                        if self.weight[other] and self.is_equal(node, other):
                            self.weight[node] += self.weight[other]
                            self.weight[other], self.follower[self.last[node]] = 0, other
                            self.last[node] = self.last[other]
                        other = self.after[other]
                node = self.after[node]

    cdef inline bint is_equal(self, int node, int other) noexcept:
        cdef int j
        if self.length[node] != self.length[other]:
            return False
        for j in range(self.length[other]):
            if self.compared[self.pool[self.start[other] + j]] != self.comparisons:
                return False
        return True

    cdef void relist(self, int pivot) noexcept:
        cdef int *members = self.pool + self.start[pivot]
        cdef int i, node, kept = 0
        cdef int64_t reach
        for i in range(self.length[pivot]):
            node = members[i]
            if self.weight[node]:
                reach = min(<int64_t>self.degree[node] + self.clique[pivot], self.remaining)
                self.enlist(node, reach - self.weight[node])
                members[kept] = node
                kept += 1
        self.length[pivot], self.used = kept, self.start[pivot] + kept
