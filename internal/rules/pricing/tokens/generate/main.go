// Command generate makes Claude's built-in vocabulary from claude.json of the npm package
// @anthropic-ai/tokenizer 0.0.4:
//
//	go run ./internal/rules/pricing/tokens/generate claude.json internal/rules/pricing/tokens/claude.vocab.gz
package main

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: generate CLAUDE_JSON OUTPUT")
	}
	data, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	var source struct {
		// Ranks is a marker, the first rank, and then the tokens in base64 by ascending rank.
		Ranks string `json:"bpe_ranks"`
	}
	if err := json.Unmarshal(data, &source); err != nil {
		return err
	}
	words := strings.Fields(source.Ranks)
	if len(words) < 3 {
		return errors.New("bpe_ranks holds no tokens")
	}
	var packed []byte
	for _, word := range words[2:] {
		token, err := base64.StdEncoding.DecodeString(word)
		if err != nil {
			return err
		}
		packed = append(binary.AppendUvarint(packed, uint64(len(token))), token...)
	}
	var file bytes.Buffer
	zip := gzip.NewWriter(&file)
	_, err = zip.Write(packed)
	if err := errors.Join(err, zip.Close()); err != nil {
		return err
	}
	return os.WriteFile(args[1], file.Bytes(), 0o644)
}
