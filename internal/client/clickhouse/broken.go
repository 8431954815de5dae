package clickhouse

import "context"

// BrokenPart is a part that the server found damaged and has set aside. Queries do not see its rows.
type BrokenPart struct {
	Table string `col:"table"`
	Name  string `col:"name"`
}

// BrokenParts lists those of the client's database, on the server that answers. The user may lack the right to.
func (c *Client) BrokenParts(ctx context.Context) ([]BrokenPart, error) {
	return Select[BrokenPart](ctx, c, `
		SELECT table, name FROM system.detached_parts
		WHERE database = currentDatabase() AND startsWith(ifNull(reason, ''), 'broken')
		ORDER BY table, name`)
}
