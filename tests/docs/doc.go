// Package docs checks that the manual's links lead somewhere. Its tests need nothing but Go.
package docs
