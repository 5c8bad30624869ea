//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// sqsCommand compares SQS's API with the long poll and with moto's server. The load comes from
// a program in tests/clients/awssdk, which is a module of its own since it needs AWS's SDK.
type sqsCommand struct {
	Parts []string `arg:"" optional:"" help:"The parts to run: rate or wake. By default both."`
	Moto  string   `placeholder:"FILE" help:"The program moto_server, which is started on loopback for each run."`
	sizes

	generator string
}

const loadQueue = "load"

func (c *sqsCommand) Run(ctx context.Context, l *launcher) (err error) {
	c.generator, err = l.buildIn(ctx, "tests/clients/awssdk", "./load", "load")
	if err != nil {
		return err
	}
	return c.measureParts(ctx, l, c.Parts, []part{{"rate", c.measureRates}, {"wake", c.measureWakes}})
}

// generate runs the load generator against a server, and returns the CPU time that the generator took.
func (c *sqsCommand) generate(ctx context.Context, result any, protocol, address string, flags ...string) (time.Duration, error) {
	cmd := exec.CommandContext(ctx, c.generator, append(flags, "-protocol", protocol, "-endpoint", "http://"+address, "-queue", loadQueue)...)
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("the load over %s: %w: %s", protocol, err, &complaint)
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), json.Unmarshal(output, result)
}

// withQueue runs a measurement on a new broker. The long poll cannot create the queue, as the generator does over SQS.
func withQueue(ctx context.Context, l *launcher, protocol string, measure measurement) error {
	return l.each(ctx, func(ctx context.Context, b *broker) error {
		if protocol == "poll" {
			if err := b.declareQueue(ctx, loadQueue); err != nil {
				return err
			}
		}
		return measure(ctx, b)
	})
}

// loadRun is one run of the generator. CPU times are in microseconds for each message.
type loadRun struct {
	rate, serverCPU, clientCPU float64
	repeats                    int
}

func (c *sqsCommand) runLoad(ctx context.Context, protocol, address string, server process) (loadRun, error) {
	var result struct {
		Messages, Repeats int
		Seconds           float64
	}
	cpu := meter{process: server}
	stop := cpu.start()
	clientTime, err := c.generate(ctx, &result, protocol, address, "-duration", c.duration(5*time.Second).String())
	stop()
	if err != nil {
		return loadRun{}, err
	}
	messages := float64(result.Messages)
	return loadRun{messages / result.Seconds, cpu.microsecondsEach(uint64(messages)), clientTime.Seconds() * 1e6 / messages, result.Repeats}, cpu.err
}

func (c *sqsCommand) loadBroker(ctx context.Context, l *launcher, protocol string) (run loadRun, _ error) {
	err := withQueue(ctx, l, protocol, func(ctx context.Context, b *broker) (err error) {
		run, err = c.runLoad(ctx, protocol, b.httpAddress, b.process)
		return err
	})
	if run.repeats > 0 {
		err = fmt.Errorf("%d messages came twice over %s", run.repeats, protocol)
	}
	return run, err
}

func (c *sqsCommand) loadMoto(ctx context.Context) (loadRun, error) {
	address, err := freeAddress()
	if err != nil {
		return loadRun{}, err
	}
	host, port, _ := net.SplitHostPort(address)
	moto := exec.Command(c.Moto, "--host", host, "--port", port)
	moto.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")
	moto.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := moto.Start(); err != nil {
		return loadRun{}, err
	}
	defer func() {
		_ = moto.Process.Kill()
		_ = moto.Wait()
	}()
	// This first load is not counted. It has moto import its code for SQS.
	starting, cancel := context.WithTimeoutCause(ctx, startPatience, fmt.Errorf("%s did not answer at %s", c.Moto, address))
	defer cancel()
	err = await(starting, func() (bool, error) {
		_, err := c.generate(starting, new(any), "sqs", address, "-duration", "1ms")
		return err == nil, nil
	})
	if err != nil {
		return loadRun{}, err
	}
	return c.runLoad(ctx, "sqs", address, process(moto.Process.Pid))
}

// measureRates takes the servers in turn, so that each ratio is of runs that were seconds apart.
func (c *sqsCommand) measureRates(ctx context.Context, l *launcher) (_ []finding, err error) {
	overSQS, overPoll, onMoto := make([]loadRun, c.Rounds), make([]loadRun, c.Rounds), make([]loadRun, c.Rounds)
	for round := range c.Rounds {
		overPoll[round], err = c.loadBroker(ctx, l, "poll")
		if err == nil {
			overSQS[round], err = c.loadBroker(ctx, l, "sqs")
		}
		if err == nil && c.Moto != "" {
			onMoto[round], err = c.loadMoto(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	findings := []finding{compareRates("the long poll's JSON", 0.7, overSQS, overPoll)}
	if c.Moto != "" {
		findings = append(findings, compareRates("moto's server", 20, overSQS, onMoto))
	}
	return findings, nil
}

func compareRates(peer string, floor float64, ours, theirs []loadRun) finding {
	ratios := make([]float64, len(ours))
	for i := range ratios {
		ratios[i] = ours[i].rate / theirs[i].rate
	}
	ratio := median(ratios)
	result := fmt.Sprintf("%.2f, from %.2f to %.2f; %s against %s", ratio, slices.Min(ratios), slices.Max(ratios), describeRuns(ours), describeRuns(theirs))
	return finding{"Send, receive and delete, against " + peer, fmt.Sprint(floor, " times its rate"), result, metIf(ratio >= floor)}
}

// describeRuns gives the medians, and any repeats.
func describeRuns(runs []loadRun) string {
	var rates, server, client []float64
	repeats := 0
	for _, run := range runs {
		rates, server, client = append(rates, run.rate), append(server, run.serverCPU), append(client, run.clientCPU)
		repeats += run.repeats
	}
	description := fmt.Sprintf("%s/s (%s µs of CPU a message in the server, %s in the client", grouped(median(rates)), grouped(median(server)), grouped(median(client)))
	if repeats > 0 {
		description += fmt.Sprintf("; %d messages came twice", repeats)
	}
	return description + ")"
}

func (c *sqsCommand) measureWakes(ctx context.Context, l *launcher) ([]finding, error) {
	// The two should be equal. The tenth allows for noise, since a wake is mostly one sync.
	const ceiling = 1.1
	late := map[string][]time.Duration{}
	for range c.Rounds {
		for _, protocol := range []string{"poll", "sqs"} {
			var times []time.Duration
			err := withQueue(ctx, l, protocol, func(ctx context.Context, b *broker) error {
				_, err := c.generate(ctx, &times, protocol, b.httpAddress, "-wakes", fmt.Sprint(c.count(500)), "-amqp", b.amqpURL())
				return err
			})
			if err != nil {
				return nil, err
			}
			late[protocol] = append(late[protocol], times...)
		}
	}
	describe := func(times []time.Duration) string {
		slices.Sort(times)
		return fmt.Sprintf("p50 %.2f ms and p99 %.2f ms", times[len(times)/2].Seconds()*1000, times[len(times)*99/100].Seconds()*1000)
	}
	ratio := median(late["sqs"]).Seconds() / median(late["poll"]).Seconds()
	return []finding{{
		"A parked receive's wake, against the long poll's", fmt.Sprint("At most ", ceiling, " times its p50"),
		fmt.Sprintf("%.2f; %s, against %s", ratio, describe(late["sqs"]), describe(late["poll"])), metIf(ratio <= ceiling),
	}}, nil
}
