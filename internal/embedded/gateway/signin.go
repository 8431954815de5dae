package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// signIn returns nil once the reader has proved that it knows the password.
func (s *session) signIn(ctx context.Context) error {
	_ = s.reader.SetDeadline(time.Now().Add(signInTime))
	handshake, err := s.handshake(ctx)
	if err != nil {
		return err
	}
	step := s.stepInRequest
	if handshake.Version == 0 {
		step = s.stepInFrame
	}
	login := &login{account: s.account}
	if err := step(ctx, login.challenge); err != nil {
		return err
	}
	return step(ctx, login.verify)
}

// handshake answers the reader until it has chosen the mechanism.
func (s *session) handshake(ctx context.Context) (*kmsg.SASLHandshakeRequest, error) {
	for {
		if err := s.receive(ctx, maxSignInBytes); err != nil {
			return nil, err
		}
		switch r := s.current.body.(type) {
		case *kmsg.ApiVersionsRequest:
			if err := s.send(ctx, offeredVersions(r)); err != nil {
				return nil, err
			}
		case *kmsg.SASLHandshakeRequest:
			answer := r.ResponseKind().(*kmsg.SASLHandshakeResponse)
			answer.SupportedMechanisms = []string{mechanism}
			var refusal error
			if r.Mechanism != mechanism {
				answer.ErrorCode = kerr.UnsupportedSaslMechanism.Code
				refusal = errors.New("the client asked for another mechanism")
			}
			return r, errors.Join(refusal, s.send(ctx, answer))
		default:
			return nil, fmt.Errorf("the client sent a %s request instead", kmsg.NameForKey(r.Key()))
		}
	}
}

// stepInRequest answers one message of the login, which comes in a SASLAuthenticate request.
func (s *session) stepInRequest(ctx context.Context, reply func(string) (string, error)) error {
	if err := s.receive(ctx, maxSignInBytes); err != nil {
		return err
	}
	r, isExpected := s.current.body.(*kmsg.SASLAuthenticateRequest)
	if !isExpected {
		return errors.New("the client did not finish")
	}
	message, refusal := reply(string(r.SASLAuthBytes))
	answer := r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
	answer.SASLAuthBytes = []byte(message)
	if refusal != nil {
		answer.ErrorCode, answer.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(refusal.Error())
	}
	return errors.Join(refusal, s.send(ctx, answer))
}

// stepInFrame answers one message of the login, which comes bare after a handshake of version 0.
func (s *session) stepInFrame(_ context.Context, reply func(string) (string, error)) error {
	frame, err := readFrame(s.reader, maxSignInBytes)
	if err != nil {
		return err
	}
	message, err := reply(string(frame))
	if err != nil {
		return err
	}
	_, err = s.reader.Write(kbin.AppendBytes(nil, []byte(message)))
	return err
}
