package sqs

import (
	"encoding/xml"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

const (
	snsVersion = "2010-03-31"
	// formPeek is how much of a form is read to find its version.
	formPeek = 4 << 10
)

// queryPath is the root or a queue's URL. Nothing else that the listener serves starts with a number.
var queryPath = regexp.MustCompile(`^/(\d+/[^/]+/?)?$`)

// isQuery reports whether a request is in the Query protocol, which old SDKs speak to SQS, and all speak to SNS.
func isQuery(r *http.Request) bool {
	isForm := r.Method == http.MethodPost && strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded")
	if !isForm && !strings.Contains(r.URL.RawQuery, "Action=") {
		return false
	}
	return queryPath.MatchString(r.URL.Path) && (isForm || r.URL.Query().Has("Action"))
}

type queryError struct {
	XMLName   xml.Name `xml:"ErrorResponse"`
	Namespace string   `xml:"xmlns,attr"`
	Type      string   `xml:"Error>Type"`
	Code      string   `xml:"Error>Code"`
	Message   string   `xml:"Error>Message"`
	RequestID string   `xml:"RequestId"`
}

// refuseQuery needs no login, since it tells nothing about the broker's state.
func refuseQuery(w http.ResponseWriter, r *http.Request) {
	refused := queryError{
		Namespace: "http://queue.amazonaws.com/doc/2012-11-05/", Type: "Sender", Code: invalidAction.code, RequestID: newID(),
		Message: "CairnMQ serves only SQS, and only by its JSON protocol. This request is in the older Query protocol: " +
			"if it is for SQS, upgrade the SDK (to boto3 1.34.90, for example).",
	}
	if isForSNS(r) {
		refused.Namespace = "http://sns.amazonaws.com/doc/" + snsVersion + "/"
		refused.Message = "CairnMQ serves SQS, but not SNS. To send one message to several queues, bind them to an exchange and publish to that."
	}
	body, _ := xml.Marshal(refused) // strings always can be
	w.Header().Set(requestIDHeader, refused.RequestID)
	writeReply(w, invalidAction.status, "text/xml", append([]byte(xml.Header), body...))
}

func isForSNS(r *http.Request) bool {
	if strings.Contains(r.Header.Get("Authorization"), "/sns/aws4_request") || r.URL.Query().Get("Version") == snsVersion {
		return true
	}
	// A form that is cut short or malformed still yields its other fields.
	start, _ := io.ReadAll(io.LimitReader(r.Body, formPeek))
	form, _ := url.ParseQuery(string(start))
	return form.Get("Version") == snsVersion
}
