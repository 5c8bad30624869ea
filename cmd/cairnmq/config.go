package main

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/alecthomas/kong"
	"github.com/pelletier/go-toml/v2"
)

// addVariables gives each flag of serve a variable. The other commands name the few
// that they read, or a stray variable in a shell could, say, delay every message that is published there.
func addVariables(k *kong.Kong) error {
	for _, command := range k.Model.Children {
		if command.Name == "serve" {
			for _, flag := range command.Flags {
				flag.Envs = []string{"CAIRNMQ_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))}
				flag.Tag.Envs = flag.Envs
			}
		}
	}
	return nil
}

// BeforeResolve is kong's hook for more sources of flags.
func (*serveCommand) BeforeResolve(ctx *kong.Context) error {
	var path string
	settable := map[string]*kong.Flag{}
	for _, flag := range ctx.Selected().Flags {
		if flag.Name == "config" {
			path, _ = ctx.FlagValue(flag).(string)
		} else {
			settable[flag.Name] = flag
		}
	}
	if path == "" {
		return nil
	}
	values, err := readConfig(path, settable)
	if err != nil {
		return fmt.Errorf("--config %s: %w", path, err)
	}
	ctx.AddResolver(kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		// Left to itself, kong would let the file win over a variable.
		for _, variable := range flag.Envs {
			if _, set := os.LookupEnv(variable); set {
				return nil, nil
			}
		}
		return values[flag.Name], nil
	}))
	return nil
}

// readConfig returns a file's values by flag. Its errors quote no line, which might hold a password.
func readConfig(path string, flags map[string]*kong.Flag) (values map[string]any, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not UTF-8, as TOML must be: save it again in that encoding")
	}
	if err := toml.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &values); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, column := syntax.Position()
			return nil, fmt.Errorf("line %d, column %d: %w (text goes in straight quotes, and a Windows path in single ones)", line, column, err)
		}
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if flags[key] == nil {
			return nil, fmt.Errorf("unknown key %q: the keys are %s", key, strings.Join(slices.Sorted(maps.Keys(flags)), ", "))
		}
		values[key], err = flagValue(flags[key], values[key])
		if err != nil {
			return nil, fmt.Errorf("key %q: %w", key, err)
		}
	}
	return values, nil
}

// flagValue checks a value from the file, even one that a flag or a variable will override.
func flagValue(flag *kong.Flag, value any) (any, error) {
	number, isNumber := value.(int64)
	switch flag.Target.Interface().(type) {
	case bool:
		if _, ok := value.(bool); !ok {
			return nil, errors.New("expected true or false, without quotes")
		}
		return value, nil
	case int64:
		if !isNumber {
			return nil, errors.New("expected a whole number, without quotes")
		}
		return strconv.FormatInt(number, 10), nil
	case byteSize:
		if isNumber {
			value = strconv.FormatInt(number, 10)
		}
	case []string:
		if list, ok := value.([]any); ok {
			for _, item := range list {
				if err := checkText(flag, item); err != nil {
					return nil, err
				}
			}
			return list, nil
		}
	}
	return value, checkText(flag, value)
}

func checkText(flag *kong.Flag, value any) error {
	text, ok := value.(string)
	isPath := flag.PlaceHolder == "FILE" || flag.PlaceHolder == "DIR"
	switch {
	case !ok:
		return errors.New("expected a string in quotes")
	case flag.Enum != "" && !flag.EnumMap()[text]:
		return fmt.Errorf("expected one of %s, got %q", strings.Join(flag.EnumSlice(), ", "), text)
	case isPath && strings.ContainsFunc(text, unicode.IsControl):
		return errors.New(`in double quotes \t, \n and the like are control characters: put a Windows path in single quotes`)
	case isPath && strings.HasPrefix(text, "~/"):
		return errors.New("only a shell knows what ~ stands for: give the whole path")
	}
	switch flag.Target.Interface().(type) {
	case byteSize:
		return new(byteSize).UnmarshalText([]byte(text))
	case time.Duration:
		if _, err := time.ParseDuration(text); err != nil {
			return fmt.Errorf("expected a duration such as 90m or 168h, got %q", text)
		}
	}
	return nil
}
