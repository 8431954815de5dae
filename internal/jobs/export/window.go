package export

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/gzip"
)

const (
	manifestsFolder = "manifests/"
	// WindowRows is the number of rows at which a window ends with its minute. It bounds the work that a crash
	// can undo, and what ClickHouse holds in memory to choose the rows.
	WindowRows = 500_000
	// fileTimeout ends a file whose source or destination has stopped answering.
	fileTimeout = 6 * time.Hour
)

// Window is the files that one manifest lists.
type Window struct {
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Files []File    `json:"files"`
}

// File is an entry of a manifest.
type File struct {
	Key         string `json:"key"`
	Table       string `json:"table"`
	FileType    string `json:"fileType"`
	Format      string `json:"format"`
	Compressed  bool   `json:"compressed"`
	ContentType string `json:"contentType"`
	SizeBytes   int64  `json:"sizeBytes"`
	RowCount    int64  `json:"rowCount"`
	// MissingFields counts the overflowed fields that are there as their tokens.
	MissingFields int64 `json:"missingFields,omitempty"`
}

// Rows counts those of all its files.
func (w Window) Rows() (rows int64) {
	for _, file := range w.Files {
		rows += file.RowCount
	}
	return rows
}

type manifest struct {
	Version      int    `json:"version"`
	ProjectID    string `json:"projectId"`
	ExportSource string `json:"exportSource"`
	Window       struct {
		MinTimestamp string `json:"minTimestamp"`
		MaxTimestamp string `json:"maxTimestamp"`
	} `json:"window"`
	MaxTimestamp string   `json:"maxTimestamp"`
	CreatedAt    string   `json:"createdAt"`
	Tables       []string `json:"tables"`
	Files        []File   `json:"files"`
}

func stem(end time.Time) string { return end.UTC().Format("2006-01-02T15-04-05") }

func manifestName(end time.Time) string { return manifestsFolder + stem(end) + ".json" }

func iso(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// delivery writes windows to one destination.
type delivery struct {
	Reader
	*Destination
	layout Format
	// onRow, if set, is called after each row.
	onRow func()
	// permit, if set, is asked just before a file or a manifest becomes visible.
	permit func(context.Context) error
}

// deliver writes the files that w does not list yet, calling saved after each, and then the manifest.
func (v delivery) deliver(ctx context.Context, w *Window, pick func(*directory) scope, saved func() error) error {
	m := manifest{Version: 1, ProjectID: v.projectID, ExportSource: v.layout.Source, MaxTimestamp: iso(w.To)}
	for i, d := range directoriesOf[v.layout.Source] {
		if m.Tables = append(m.Tables, d.name); i < len(w.Files) {
			continue
		}
		file, err := v.writeFile(ctx, d, pick(d), w.To)
		if err != nil {
			return fmt.Errorf("export %s: %w", d.name, err)
		}
		w.Files = append(w.Files, file)
		if err := saved(); err != nil {
			return err
		}
	}
	m.Window.MinTimestamp, m.Window.MaxTimestamp, m.CreatedAt, m.Files = iso(w.From), iso(w.To), iso(time.Now()), w.Files
	data, err := json.MarshalIndent(m, "", "  ")
	if err == nil && v.permit != nil {
		err = v.permit(ctx)
	}
	if err != nil {
		return err
	}
	return v.store.Upload(ctx, v.root+manifestName(w.To), "application/json; charset=utf-8", bytes.NewReader(append(data, '\n')))
}

// writeFile streams a file to the store, which keeps it only if the stream ends without an error.
func (v delivery) writeFile(ctx context.Context, d *directory, s scope, end time.Time) (File, error) {
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	extension, format, contentType := kindOfFile(v.layout)
	name := d.name + "/" + stem(end) + "." + extension
	file := File{Key: v.listed + name, Table: d.name, FileType: v.layout.FileType, Format: format, Compressed: v.layout.Compressed, ContentType: contentType}

	content, out := io.Pipe()
	encoded := make(chan struct{})
	go func() {
		defer close(encoded)
		err := v.encode(ctx, counter{out, &file.SizeBytes}, d, s, &file)
		if err == nil && v.permit != nil {
			err = v.permit(ctx)
		}
		if err != nil {
			// Wrapped, a connection's io.EOF cannot pass for the end of the file.
			err = fmt.Errorf("read the rows: %w", err)
		}
		out.CloseWithError(err)
	}()
	err := v.store.Upload(ctx, v.root+name, contentType, content)
	cancel()
	content.CloseWithError(err)
	<-encoded
	return file, err
}

func (v delivery) encode(ctx context.Context, out io.Writer, d *directory, s scope, file *File) (err error) {
	var zipped *gzip.Writer
	if v.layout.Compressed {
		zipped = gzip.NewWriter(out)
		out = zipped
	}
	columns := d.columns(v.layout.FieldGroups)
	var rows encoder
	if v.layout.FileType == typeParquet {
		rows = newParquetEncoder(out, columns)
	} else {
		rows = newTextEncoder(out, v.layout.FileType, d, columns)
	}
	file.MissingFields, err = v.read(ctx, v.projectID, d, s, columns, func(values []any) error {
		if file.RowCount++; v.onRow != nil {
			v.onRow()
		}
		return rows.write(values)
	})
	if err == nil {
		err = rows.finish()
	}
	if err == nil && zipped != nil {
		err = zipped.Close()
	}
	return err
}

type counter struct {
	out   io.Writer
	bytes *int64
}

func (c counter) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	*c.bytes += int64(n)
	return n, err
}
