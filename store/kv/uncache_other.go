//go:build !linux

package kv

import "github.com/cockroachdb/pebble/v2/vfs"

func uncache(vfs.File) {}
