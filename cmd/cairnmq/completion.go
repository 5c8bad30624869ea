package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Each script hands the words so far to the program itself, so it never falls behind the commands.
var completionScripts = map[string]string{
	"bash": `_cairnmq() {
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line != *" " ]] || words+=("")
  COMPREPLY=($("${words[0]}" complete -- "${words[@]:1}" 2>/dev/null))
}
complete -o default -F _cairnmq cairnmq`,
	"zsh": `_cairnmq() {
  local -a found=($("${words[1]}" complete -- "${(@)words[2,CURRENT]}" 2>/dev/null))
  (( $#found )) && compadd -a found || _files
}
compdef _cairnmq cairnmq`,
	"fish": `complete -c cairnmq -a '(cairnmq complete -- (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null)'`,
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

func (c *completionCommand) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}

type completeCommand struct {
	Words []string `arg:"" optional:""`
}

func (c *completeCommand) Run(parsed *kong.Context) error {
	_, err := fmt.Println(strings.Join(complete(parsed.Model.Node, c.Words), "\n"))
	return err
}

// complete returns what the last of a command line's words may become: a command, a flag or one of a flag's choices.
func complete(command *kong.Node, words []string) (choices []string) {
	if len(words) == 0 {
		words = []string{""}
	}
	var awaited *kong.Flag // a flag whose value comes next
	for _, word := range words[:len(words)-1] {
		if awaited != nil {
			awaited = nil
		} else if i := slices.IndexFunc(command.Children, func(child *kong.Node) bool { return child.Name == word }); i >= 0 {
			command = command.Children[i]
		} else if i := slices.IndexFunc(flagsOf(command), func(f *kong.Flag) bool { return "--"+f.Name == word && !f.IsBool() }); i >= 0 {
			awaited = flagsOf(command)[i]
		}
	}
	last := words[len(words)-1]
	switch {
	case awaited != nil:
		choices = awaited.EnumSlice()
	case strings.HasPrefix(last, "-"):
		for _, flag := range flagsOf(command) {
			choices = append(choices, "--"+flag.Name)
		}
	case len(command.Positional) > 0:
		choices = command.Positional[0].EnumSlice()
	default:
		for _, child := range command.Children {
			if !child.Hidden {
				choices = append(choices, child.Name)
			}
		}
	}
	return slices.DeleteFunc(choices, func(choice string) bool { return choice == "" || !strings.HasPrefix(choice, last) })
}

// flagsOf includes those of the commands above, and of the one that is meant if no other is named.
func flagsOf(command *kong.Node) []*kong.Flag {
	const withoutHidden = true
	if command.DefaultCmd != nil {
		command = command.DefaultCmd
	}
	return slices.Concat(command.AllFlags(withoutHidden)...)
}
