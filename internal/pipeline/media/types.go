package media

import (
	"slices"
	"strings"
)

const officeTypes = "application/vnd.openxmlformats-officedocument."

// extensions holds the content types that a medium may have, and how each one's key ends.
var extensions = map[string]string{
	"image/png": "png", "image/jpeg": "jpeg", "image/jpg": "jpg", "image/webp": "webp", "image/gif": "gif",
	"image/svg+xml": "svg", "image/tiff": "tiff", "image/bmp": "bmp", "image/avif": "avif", "image/heic": "heic",

	"audio/mpeg": "mp3", "audio/mp3": "mp3", "audio/wav": "wav", "audio/ogg": "ogg", "audio/oga": "oga",
	"audio/aac": "aac", "audio/mp4": "m4a", "audio/flac": "flac", "audio/opus": "opus", "audio/webm": "weba",

	"video/mp4": "mp4", "video/webm": "webm", "video/ogg": "ogv", "video/mpeg": "mpeg",
	"video/quicktime": "mov", "video/x-msvideo": "avi", "video/x-matroska": "mkv",

	"text/plain": "txt", "text/html": "html", "text/css": "css", "text/csv": "csv",
	"text/markdown": "md", "text/x-python": "py", "text/x-typescript": "ts",

	"application/javascript": "js", "application/x-yaml": "yaml", "application/pdf": "pdf", "application/msword": "doc",
	"application/vnd.ms-excel": "xls", "application/zip": "zip", "application/json": "json", "application/xml": "xml",
	"application/octet-stream": "bin", "application/rtf": "rtf", "application/x-ndjson": "jsonl",
	"application/vnd.apache.parquet": "parquet", "application/gzip": "gz", "application/x-tar": "tar",
	"application/x-7z-compressed": "7z",

	officeTypes + "spreadsheetml.sheet":         "xlsx",
	officeTypes + "wordprocessingml.document":   "docx",
	officeTypes + "presentationml.presentation": "pptx",
}

// Presentation returns the Content-Type and Content-Disposition under which a medium is served.
// A browser shows only what cannot hold a program, and never learns that the rest is a page, a script or a style.
func Presentation(id, contentType string) (servedType, disposition string) {
	extension := extensions[contentType]
	family, _, _ := strings.Cut(contentType, "/")
	servedType, disposition = contentType, "attachment"
	switch {
	case slices.Contains([]string{"html", "svg", "xml", "js", "css"}, extension):
		servedType = "application/octet-stream"
	case contentType == "text/plain":
		servedType, disposition = "text/plain; charset=utf-8", "inline"
	case family == "image" || family == "audio" || family == "video":
		disposition = "inline"
	}
	return servedType, disposition + `; filename="` + id + "." + extension + `"`
}
