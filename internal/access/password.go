package access

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"hash"
	"runtime"
	"slices"

	"golang.org/x/crypto/argon2"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// The hashing algorithms, by their names in definitions. New passwords get Argon2id.
const (
	Argon2id = "cairnmq_password_hashing_argon2id"
	SHA256   = "rabbit_password_hashing_sha256"
	SHA512   = "rabbit_password_hashing_sha512"
	MD5      = "rabbit_password_hashing_md5"
)

// Password is a stored password. With an empty Hash no password is right.
type Password struct {
	Algorithm string
	// Hash is a salt, then the digest.
	Hash string
}

type algorithm struct {
	saltSize, digestSize int
	digest               func(salt, password []byte) []byte
}

var algorithms = map[string]algorithm{
	Argon2id: {16, argon2Size, slowDigest},
	SHA256:   rabbitAlgorithm(sha256.New),
	SHA512:   rabbitAlgorithm(sha512.New),
	MD5:      rabbitAlgorithm(md5.New),
}

func rabbitAlgorithm(newHash func() hash.Hash) algorithm {
	return algorithm{4, newHash().Size(), func(salt, password []byte) []byte {
		h := newHash()
		h.Write(slices.Concat(salt, password))
		return h.Sum(nil)
	}}
}

// These are part of the stored format: other costs need another algorithm name.
const (
	argon2Passes = 2
	argon2KiB    = 19 << 10
	argon2Size   = 32
)

// slowDigests bounds the memory and the cores that hashing can take from messages.
var slowDigests = make(chan struct{}, hashesAtOnce(runtime.GOMAXPROCS(0)))

// hashesAtOnce leaves a core for traffic, unless there is only one.
func hashesAtOnce(cores int) int {
	const most = 2
	return min(max(cores-1, 1), most)
}

func slowDigest(salt, password []byte) []byte {
	slowDigests <- struct{}{}
	defer func() { <-slowDigests }()
	return argon2.IDKey(password, salt, argon2Passes, argon2KiB, 1, argon2Size)
}

// NewPassword hashes a password, which takes some tens of milliseconds.
func NewPassword(text string) Password { return newPassword(Argon2id, text) }

// NewRabbitMQPassword hashes a password as RabbitMQ does, for definitions that it has to read too.
func NewRabbitMQPassword(text string) Password { return newPassword(SHA256, text) }

func newPassword(name, text string) Password {
	a := algorithms[name]
	salt := make([]byte, a.saltSize)
	_, _ = rand.Read(salt) // documented never to fail
	return Password{name, string(salt) + string(a.digest(salt, []byte(text)))}
}

// Check refuses a hash that no password could ever match, unless it is empty.
func (p Password) Check() error {
	a, known := algorithms[p.Algorithm]
	if !known {
		return fault.Precondition.Errorf("unknown hashing algorithm '%s'", p.Algorithm)
	}
	if size := a.saltSize + a.digestSize; p.Hash != "" && len(p.Hash) != size {
		return fault.Precondition.Errorf("the password hash has %d bytes, and one by %s has %d", len(p.Hash), p.Algorithm, size)
	}
	return nil
}

func (p Password) matches(text string) bool {
	if p.Hash == "" || p.Check() != nil {
		return false
	}
	a, stored := algorithms[p.Algorithm], []byte(p.Hash)
	return subtle.ConstantTimeCompare(stored[a.saltSize:], a.digest(stored[:a.saltSize], []byte(text))) == 1
}
