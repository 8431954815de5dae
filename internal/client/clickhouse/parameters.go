package clickhouse

import (
	"context"
	"strconv"
	"strings"

	chgo "github.com/ClickHouse/clickhouse-go/v2"
)

// Parameters are texts that travel beside a statement, and that the server never reads as SQL.
type Parameters map[string]string

// The server reads a parameter as a field of tab-separated values.
var fieldEscapes = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "\x00", `\0`)

// Text adds a String and returns what stands for it in SQL.
func (p Parameters) Text(text string) string { return p.add("String", fieldEscapes.Replace(text)) }

// Texts adds an Array(String) and returns what stands for it in SQL.
func (p Parameters) Texts(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = Quote(text)
	}
	return p.add("Array(String)", "["+strings.Join(quoted, ",")+"]")
}

func (p Parameters) add(sqlType, value string) string {
	name := "p" + strconv.Itoa(len(p))
	p[name] = value
	return "{" + name + ":" + sqlType + "}"
}

// Attach returns a context whose statements take the parameters.
func (p Parameters) Attach(ctx context.Context) context.Context {
	return chgo.Context(ctx, chgo.WithParameters(chgo.Parameters(p)))
}

// Time spells a moment in SQL.
func Time[T ~int64](micros T) string {
	return "fromUnixTimestamp64Micro(toInt64(" + strconv.FormatInt(int64(micros), 10) + "))"
}
