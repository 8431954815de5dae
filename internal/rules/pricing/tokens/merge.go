package tokens

// merger counts the tokens of pieces. It keeps its buffers from one to the next, so it serves one goroutine.
type merger struct {
	vocabulary *vocabulary
	// The part of a piece that starts at byte i ends at ends[i], and follows the one that starts at befores[i].
	ends, befores []int32
	// tree finds the next merge: its second half holds each part's merge with the next, and every other node
	// the lesser of its two children. A merge is its rank above its start, so the leftmost of the lowest rank is least.
	tree []uint64

	// A long run of one character is cut into equal windows, which need merging only once.
	lastWindow string
	lastCount  int
}

// window bounds the bytes that are merged together, and with them memory and the time for each byte.
// Words are never that long. A run that is may be counted a token or two off at each cut.
const window = 64 << 10

const noMerge = uint64(noRank) << 32

func (m *merger) count(piece string) int {
	total := 0
	for ; len(piece) > window; piece = piece[window:] {
		if piece[:window] != m.lastWindow {
			m.lastWindow, m.lastCount = piece[:window], m.merge(piece[:window])
		}
		total += m.lastCount
	}
	if len(piece) == 1 || m.vocabulary.rank(piece) != noRank {
		return total + 1
	}
	return total + m.merge(piece)
}

// merge starts from single bytes, joins the neighbours that make the token of lowest rank until none do,
// and returns how many parts are left.
func (m *merger) merge(piece string) int {
	n := len(piece)
	if n > len(m.ends) {
		size := max(2*n, 32)
		m.ends, m.befores, m.tree = make([]int32, size), make([]int32, size), make([]uint64, 2*size)
	}
	tree := m.tree[:2*n]
	for i := range n {
		m.ends[i], m.befores[i], tree[n+i] = int32(i+1), int32(i-1), noMerge
		if i+1 < n {
			tree[n+i] = uint64(m.vocabulary.pairs[pairIndex(piece[i:])])<<32 | uint64(i)
		}
	}
	for i := n - 1; i > 0; i-- {
		tree[i] = min(tree[2*i], tree[2*i+1])
	}

	parts := n
	for ; tree[1] < noMerge; parts-- {
		start := int32(uint32(tree[1]))
		gone := m.ends[start]
		end := m.ends[gone]
		m.ends[start] = end
		setMerge(tree, gone, noRank)
		if int(end) < n {
			m.befores[end] = start
			setMerge(tree, start, m.vocabulary.rank(piece[start:m.ends[end]]))
		} else {
			setMerge(tree, start, noRank)
		}
		if before := m.befores[start]; before >= 0 {
			setMerge(tree, before, m.vocabulary.rank(piece[before:end]))
		}
	}
	return parts
}

func setMerge(tree []uint64, start int32, rank uint32) {
	least := uint64(rank)<<32 | uint64(start)
	for at := len(tree)/2 + int(start); at > 0; at /= 2 {
		tree[at] = least
		least = min(least, tree[at^1])
	}
}
