// Checks each case on standard input with golang.org/x/mod/sumdb, and prints "ok" or the fault.
package main

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type check struct {
	Kind, Log, Text string
	Witness         string // whose cosignature is required, if anyone's
	Old             string // for a request, the checkpoint that it must extend
}

// A cosigner is a note.Verifier for C2SP's cosignature/v1.
type cosigner struct {
	name     string
	material []byte // the type, then the public key
}

func (c cosigner) Name() string { return c.name }

func (c cosigner) KeyHash() uint32 {
	digest := sha256.Sum256(append([]byte(c.name+"\n\x04"), c.material[1:]...))
	return binary.BigEndian.Uint32(digest[:])
}

func (c cosigner) Verify(text, signature []byte) bool {
	if len(signature) != 8+ed25519.SignatureSize {
		return false
	}
	message := fmt.Sprintf("cosignature/v1\ntime %d\n%s", binary.BigEndian.Uint64(signature), text)
	return ed25519.Verify(c.material[1:], []byte(message), signature[8:])
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func require(holds bool, fault string) {
	if !holds {
		panic(errors.New(fault))
	}
}

func field(line, name string) string {
	require(strings.HasPrefix(line, name+" "), "expected "+name)
	return line[len(name)+1:]
}

func number(text string) int64 { return must(strconv.ParseInt(text, 10, 64)) }

func (c check) open(signed string) tlog.Tree {
	verifiers := []note.Verifier{must(note.NewVerifier(c.Log))}
	if c.Witness != "" {
		parts := strings.SplitN(c.Witness, "+", 3)
		witness := cosigner{parts[0], must(base64.StdEncoding.DecodeString(parts[2]))}
		require(witness.material[0] == 4 && parts[1] == fmt.Sprintf("%08x", witness.KeyHash()), "bad witness key")
		verifiers = append(verifiers, witness)
	}
	opened := must(note.Open([]byte(signed), note.VerifierList(verifiers...)))
	require(len(opened.Sigs) == len(verifiers), "a signature is missing")
	lines := strings.Split(opened.Text, "\n")
	require(lines[0] == verifiers[0].Name(), "another origin")
	return tlog.Tree{N: number(lines[1]), Hash: must(tlog.ParseHash(lines[2]))}
}

func hashes(lines []string) (proof []tlog.Hash) {
	for _, line := range lines {
		proof = append(proof, must(tlog.ParseHash(line)))
	}
	return proof
}

func (c check) run() (fault any) {
	defer func() {
		if caught := recover(); caught != nil {
			fault = caught
		}
	}()
	head, signed, _ := strings.Cut(c.Text, "\n\n")
	lines := strings.Split(head, "\n")
	switch c.Kind {
	case "note":
		c.open(c.Text)
		return nil
	case "receipt":
		require(lines[0] == "c2sp.org/tlog-proof@v1", "another format")
		var extra struct{ Leaf string }
		require(json.Unmarshal(must(base64.StdEncoding.DecodeString(field(lines[1], "extra"))), &extra) == nil, "bad extra")
		tree, index := c.open(signed), number(field(lines[2], "index"))
		return tlog.CheckRecord(hashes(lines[3:]), tree.N, tree.Hash, index, tlog.RecordHash([]byte(extra.Leaf)))
	case "request":
		tree, old := c.open(signed), c.open(c.Old)
		require(number(field(lines[0], "old")) == old.N, "another old size")
		return tlog.CheckTree(hashes(lines[1:]), tree.N, tree.Hash, old.N, old.Hash)
	}
	return "unknown kind"
}

func main() {
	var checks []check
	require(json.NewDecoder(os.Stdin).Decode(&checks) == nil, "bad input")
	for _, c := range checks {
		if fault := c.run(); fault != nil {
			fmt.Println(fault)
		} else {
			fmt.Println("ok")
		}
	}
}
