// Package codes tests what the controller makes of the cloud's error codes: whom it blames, what it tries next,
// and, with the tag "reference", how it reads each code that the vendor documents.
package codes
