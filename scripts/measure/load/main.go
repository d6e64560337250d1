// The generator of scripts/groups-and-cleaning. It speaks the protocol directly, so that it costs
// less than a broker does and adds no waits of its own.
//
//	load commit  ADDRESS TOPIC GROUPS MILLISECONDS
//	load settle  ADDRESS TOPIC classic|consumer MEMBERS PARTITIONS HEARTBEAT_MS
//	load fill    ADDRESS TOPIC KEYS
//	load await   ADDRESS TOPIC KEYS
//	load check   ADDRESS TOPIC KEYS
//
// Figures are printed as one line of JSON. So that the caller can count CPU time, commit and settle
// print "ready" once they are connected, and wait for a byte of input before the timed part and
// after it. Any error or wrong answer ends the program with status 1.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"
)

// No command needs nearly this long, so a broker that never answers cannot hang a measurement.
const deadline = 3 * time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func waitForInput() {
	must(os.Stdin.Read(make([]byte, 1)))
}

func ready() time.Time {
	fmt.Println("ready")
	waitForInput()
	return time.Now()
}

func report(figures map[string]float64) {
	fmt.Println(string(must(json.Marshal(figures))))
}

func main() {
	log.SetFlags(0)
	time.AfterFunc(deadline, func() { log.Fatalf("%v took more than %v", os.Args[1:], deadline) })
	command, address, topic := os.Args[1], os.Args[2], os.Args[3]
	number := func(index int) int { return must(strconv.Atoi(os.Args[index])) }
	milliseconds := func(index int) time.Duration { return time.Duration(number(index)) * time.Millisecond }
	switch command {
	case "commit":
		commit(address, topic, number(4), milliseconds(5))
	case "settle":
		settle(address, topic, os.Args[4], number(5), number(6), milliseconds(7))
	case "fill":
		keyedLog{dial(address), topic, int64(number(4))}.fill()
	case "await":
		keyedLog{dial(address), topic, int64(number(4))}.await()
	case "check":
		keyedLog{dial(address), topic, int64(number(4))}.check()
	default:
		log.Fatalf("unknown command %s", command)
	}
}
