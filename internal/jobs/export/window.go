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

// Rows counts the rows of all the window's files.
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

// windowWriter writes windows to one destination.
type windowWriter struct {
	Reader
	*Destination
	format Format
	// onRow, if set, is called after each row.
	onRow func()
	// permit, if set, is asked just before a file or a manifest becomes visible.
	permit func(context.Context) error
}

// writeWindow writes the files that w does not list yet, calling saved after each, and then the manifest.
func (ww windowWriter) writeWindow(
	ctx context.Context, w *Window, pick func(*directory) scope, saved func() error,
) error {
	m := manifest{Version: 1, ProjectID: ww.projectID, ExportSource: ww.format.Source, MaxTimestamp: iso(w.To)}
	for i, d := range directoriesOf[ww.format.Source] {
		m.Tables = append(m.Tables, d.name)
		if i < len(w.Files) {
			continue
		}
		file, err := ww.writeFile(ctx, d, pick(d), w.To)
		if err != nil {
			return fmt.Errorf("export %s: %w", d.name, err)
		}
		w.Files = append(w.Files, file)
		if err := saved(); err != nil {
			return err
		}
	}
	m.Window.MinTimestamp = iso(w.From)
	m.Window.MaxTimestamp = iso(w.To)
	m.CreatedAt = iso(time.Now())
	m.Files = w.Files
	data, err := json.MarshalIndent(m, "", "  ")
	if err == nil && ww.permit != nil {
		err = ww.permit(ctx)
	}
	if err != nil {
		return err
	}
	content := bytes.NewReader(append(data, '\n'))
	return ww.store.Upload(ctx, ww.root+manifestName(w.To), "application/json; charset=utf-8", content)
}

// writeFile streams a file to the store, which keeps it only if the stream ends without an error.
func (ww windowWriter) writeFile(ctx context.Context, d *directory, s scope, end time.Time) (File, error) {
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	extension, formatName, contentType := kindOfFile(ww.format)
	name := d.name + "/" + stem(end) + "." + extension
	file := File{
		Key: ww.listed + name, Table: d.name, FileType: ww.format.FileType, Format: formatName,
		Compressed: ww.format.Compressed, ContentType: contentType,
	}

	content, out := io.Pipe()
	encoded := make(chan struct{})
	go func() {
		defer close(encoded)
		err := ww.encode(ctx, counter{out, &file.SizeBytes}, d, s, &file)
		if err == nil && ww.permit != nil {
			err = ww.permit(ctx)
		}
		if err != nil {
			// Wrapped, a connection's io.EOF cannot pass for the end of the file.
			err = fmt.Errorf("read the rows: %w", err)
		}
		out.CloseWithError(err)
	}()
	err := ww.store.Upload(ctx, ww.root+name, contentType, content)
	cancel()
	content.CloseWithError(err)
	<-encoded
	return file, err
}

func (ww windowWriter) encode(ctx context.Context, out io.Writer, d *directory, s scope, file *File) (err error) {
	var zipped *gzip.Writer
	if ww.format.Compressed {
		zipped = gzip.NewWriter(out)
		out = zipped
	}
	columns := d.columns(ww.format.FieldGroups)
	var rows encoder
	if ww.format.FileType == typeParquet {
		rows = newParquetEncoder(out, columns)
	} else {
		rows = newTextEncoder(out, ww.format.FileType, d, columns)
	}
	file.MissingFields, err = ww.read(ctx, ww.projectID, d, s, columns, func(values []any) error {
		file.RowCount++
		if ww.onRow != nil {
			ww.onRow()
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
