package modelcall

// queue is work in the order in which it came, with one piece for each key. The zero value is empty.
type queue[K comparable, V any] struct {
	order  []K
	values map[K]V
}

func (q *queue[K, V]) len() int { return len(q.order) }

// put adds a piece of work. If the key has one already, the new one takes its place.
func (q *queue[K, V]) put(key K, value V) {
	if q.values == nil {
		q.values = map[K]V{}
	}
	if _, waits := q.values[key]; !waits {
		q.order = append(q.order, key)
	}
	q.values[key] = value
}

// work tries each piece while goOn allows, and removes those that are done. try must not add to this queue.
func (q *queue[K, V]) work(goOn func() bool, try func(K, V) (done bool)) {
	left := q.order[:0]
	for _, key := range q.order {
		if goOn() && try(key, q.values[key]) {
			delete(q.values, key)
		} else {
			left = append(left, key)
		}
	}
	q.order = left
	if len(left) == 0 {
		*q = queue[K, V]{}
	}
}
