// Package bisect finds the items for which a batch is refused, so that one bad item does not hold up the others.
package bisect

// Run calls try with all items. If try returns a refusal, Run tries the first half and then the second, and goes on
// halving until each culprit stands alone. It hands that item and its refusal to setAside.
//
// A refusal blames some of the items. Any other failure is returned as err, and ends the run at once, as does an
// error from setAside. Items are tried in their order, and try is never called with none.
func Run[T any](
	items []T,
	try func(items []T) (refusal, err error),
	setAside func(culprit T, refusal error) error,
) error {
	if len(items) == 0 {
		return nil
	}
	refusal, err := try(items)
	if err != nil || refusal == nil {
		return err
	}
	if len(items) == 1 {
		return setAside(items[0], refusal)
	}
	middle := len(items) / 2
	if err := Run(items[:middle], try, setAside); err != nil {
		return err
	}
	return Run(items[middle:], try, setAside)
}
