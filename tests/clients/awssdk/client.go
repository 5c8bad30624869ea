// Package awssdk puts aws-sdk-go-v2 and gocloud to work on the broker. It is a module of its own, so that
// CairnMQ's does not depend on them. Its tests need a broker, which TestTheGoSDK in the folder above gives them.
package awssdk

import (
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

// NewClient reads no file and no variable, so nothing can send it anywhere but to the endpoint.
func NewClient(endpoint, keyID, secret string, retryer aws.Retryer) *sqs.Client {
	return sqs.New(sqs.Options{
		BaseEndpoint: &endpoint,
		Region:       "eu-west-1",
		Credentials:  credentials.NewStaticCredentialsProvider(keyID, secret, ""),
		Retryer:      retryer,
		HTTPClient:   plainBodies{NewHTTPClient()},
	})
}

// NewHTTPClient keeps a connection for each worker. The SDK's own would keep ten, and dial for the others at every call.
func NewHTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
}

// plainBodies hides the WriteTo of the SDK's request bodies. The SDK closes a body when the answer's headers come,
// and WriteTo then returns io.EOF as an error. On loopback that can be before net/http has checked for the
// body's end, whereupon it closes the connection under the answer.
type plainBodies struct{ *http.Client }

func (c plainBodies) Do(request *http.Request) (*http.Response, error) {
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	return c.Client.Do(request)
}
