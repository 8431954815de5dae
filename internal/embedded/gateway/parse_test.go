package gateway

import (
	"crypto/sha256"
	"crypto/subtle"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]string{
		"host": "host:9", " host:19092 ": "host:19092", "::1": "[::1]:9", "[::1]": "[::1]:9", "[::1]:2": "[::1]:2",
		"0.0.0.0": "", "0.0.0.0:1": "", "::": "", "[::]:1": "", ":1": "", "host:0": "", "host:70000": "", "host:x": "",
		"PLAINTEXT://host:1": "", "a,b:1": "", "me@host": "", "two words": "", "19092": "",
	} {
		address, err := ParseAddress(text, 9)
		if (err != nil) != (want == "") || (err == nil && address.String() != want) {
			t.Errorf("%q gave %v and %v, want %q", text, address, err, want)
		}
	}
}

// The broker is sent a request in a new encoding, and must be able to parse that.
func FuzzParseRequest(f *testing.F) {
	encode := func(r kmsg.Request) []byte { return new(kmsg.RequestFormatter).AppendRequest(nil, r, 1)[4:] }
	for key, known := range offered {
		for _, version := range []int16{known.min, known.max, known.max + 1} {
			r := key.Request()
			r.SetVersion(version)
			f.Add(encode(r))
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		r, err := parseRequest(frame)
		if err != nil {
			return
		}
		if _, isOffered := offered[kmsg.Key(r.body.Key())]; !isOffered {
			t.Fatalf("the request %d passed", r.body.Key())
		}
		if _, err := parseRequest(encode(r.body)); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzLogin(f *testing.F) {
	account, err := newAccount("feed", "password")
	if err != nil {
		f.Fatal(err)
	}
	f.Add("n,,n=feed,r=abc", "c=biws,r=", ",p=AAAA")
	f.Add("n,,n=feed,r=abc", "c=biws,r=", ",p=")
	f.Add("", "c=,r=", ",p=")
	f.Fuzz(func(t *testing.T, first, beforeNonce, afterNonce string) {
		l := &login{account: account}
		_, _ = l.challenge(first)
		if _, err := l.verify(beforeNonce + l.nonce + afterNonce); err == nil {
			t.Fatal("a client signed in without the password")
		}
	})
}

func TestLoginNeedsTheChallengesNonce(t *testing.T) {
	account, err := newAccount("feed", "password")
	if err != nil {
		t.Fatal(err)
	}
	// NONCE stands for the challenge's. Older releases of librdkafka put their own before it once more.
	for nonce, isAccepted := range map[string]bool{"NONCE": true, "abcNONCE": true, "abc": false, "NONCEx": false} {
		l := &login{account: account}
		challenge, _ := l.challenge("n,,n=feed,r=abc")
		final := "c=biws,r=" + strings.Replace(nonce, "NONCE", l.nonce, 1)
		storedKey := sha256.Sum256(account.clientKey)
		proof := sign(storedKey[:], "n=feed,r=abc,"+challenge+","+final)
		subtle.XORBytes(proof, proof, account.clientKey)
		if _, err := l.verify(final + ",p=" + toBase64(proof)); (err == nil) != isAccepted {
			t.Errorf("the nonce %s gave %v", nonce, err)
		}
	}
}
