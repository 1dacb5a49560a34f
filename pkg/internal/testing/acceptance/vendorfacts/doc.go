// Package vendorfacts holds the controller to what the vendor's sources say of the cloud,
// and to both answers where they leave a question open.
package vendorfacts
