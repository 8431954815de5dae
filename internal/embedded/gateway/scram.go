package gateway

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// This file is the server's side of SCRAM (RFC 5802), without channel binding. It is no library's, because it must
// accept the nonce as older releases of librdkafka send it: with the client's part repeated in front.

const (
	mechanism  = "SCRAM-SHA-256"
	iterations = 4096
)

var (
	clientFirst = regexp.MustCompile(`^([ny],(?:a=[^,]*)?,)(n=([^,]*),r=([^,]+)(?:,.*)?)$`)
	clientFinal = regexp.MustCompile(`^(c=([^,]*),r=([^,]*)(?:,.*)?),p=([^,]*)$`)

	errNotSCRAM      = errors.New("the message is not one of SCRAM")
	errWrongPassword = errors.New("the user or the password is wrong")

	toBase64 = base64.StdEncoding.EncodeToString
)

// account is the one user, with the keys that follow from its password.
type account struct {
	user                       string
	salt, clientKey, serverKey []byte
}

func newAccount(user, password string) (account, error) {
	if user == "" || password == "" {
		return account{}, errors.New("readers of Kafka need a user and a password")
	}
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	return account{user, salt, sign(salted, "Client Key"), sign(salted, "Server Key")}, err
}

func sign(key []byte, message string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

// login is one attempt to sign in. It answers the client's first message with challenge, and its second with verify.
type login struct {
	account account
	// header, user and nonce come from the first message.
	header, user, nonce string
	// transcript is what both sides have said so far, as the proofs cover it.
	transcript string
}

func (l *login) challenge(message string) (string, error) {
	parts := clientFirst.FindStringSubmatch(message)
	if parts == nil {
		return "", errNotSCRAM
	}
	header, bare, user, clientNonce := parts[1], parts[2], parts[3], parts[4]
	l.header, l.user, l.nonce = header, user, clientNonce+rand.Text()
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", l.nonce, toBase64(l.account.salt), iterations)
	l.transcript = bare + "," + challenge
	return challenge, nil
}

func (l *login) verify(message string) (string, error) {
	parts := clientFinal.FindStringSubmatch(message)
	if parts == nil {
		return "", errNotSCRAM
	}
	withoutProof, header, nonce, proof := parts[1], parts[2], parts[3], parts[4]
	if header != toBase64([]byte(l.header)) || !strings.HasSuffix(nonce, l.nonce) {
		return "", errNotSCRAM
	}
	transcript := l.transcript + "," + withoutProof
	storedKey := sha256.Sum256(l.account.clientKey)
	expected := sign(storedKey[:], transcript)
	subtle.XORBytes(expected, expected, l.account.clientKey)
	if !hmac.Equal([]byte(proof), []byte(toBase64(expected))) || l.user != l.account.user {
		return "", errWrongPassword
	}
	return "v=" + toBase64(sign(l.account.serverKey, transcript)), nil
}
